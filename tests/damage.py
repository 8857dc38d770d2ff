"""Random damage to a file of JSON."""

import json

NUMBERS = [0, 1, -1, 2, 7, 61, 62, 63, 64, 2**31, 2**61, 2**62, -(2**63), 2**63, 10**9, 10**400]
ODDITIES = [*NUMBERS, 0.5, 1e308, -1e308, 1e-320, None, True, "", "x\ny", [], {}, [[]], [0]]


def damaged(text, chance, favoured):
    """Changes, removes or repeats one thing, at a random depth, most often in a favoured key."""
    holder, key = (root := [json.loads(text)]), 0
    while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.93:
        holder = holder[key]
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        liked = [each for each in keys if each in favoured]
        key = chance.choice(liked if liked and chance.random() < 0.7 else keys)
    kind = chance.random()
    if kind < 0.1:
        del holder[key]
    elif kind < 0.2 and isinstance(holder, list):
        holder.append(holder[key])
    elif kind < 0.4 and type(holder[key]) is int:
        holder[key] += chance.choice([-1, 1])
    else:
        holder[key] = chance.choice(ODDITIES)
    return json.dumps(root[0] if root else None)
