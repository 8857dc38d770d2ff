"""The plot of the incumbent's size against time."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from casper_hw.report.png import png_of
from casper_hw.search.state import State


def size_against_time(state: State) -> bytes:
    """A PNG. Time is in seconds where they were counted from the start, and else in episodes."""
    timed = all(each.seconds for each in state.improvements)
    times = [each.seconds if timed else each.episodes for each in state.improvements]
    sizes = [each.incumbent.hidden for each in state.improvements]
    end = state.seconds if timed else state.episodes
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.step([*times, end], [*sizes, sizes[-1]], "o-", where="post", markevery=slice(len(times)))
    axes.set(
        title="The smallest network so far that meets the goal",
        xlabel="Seconds" if timed else "Episodes",
        ylabel="Hidden neurons",
        xlim=(0, end * 1.02),
        ylim=(-0.3, sizes[0] + 1),
    )
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    return png_of(figure)
