from casper_hw import budgets
from casper_hw.netlist.estimate import estimate
from casper_hw.options import Budget, CoreOptions
from casper_hw.rtl.core import timing
from tests.networks import random_model


def test_training_aims_lower_when_synthesis_finds_too_many_luts():
    core = CoreOptions(stages=0, device="ice40-hx8k")
    large = random_model(0, connections="weights", towers=(2,), ports=2, core=core)
    small = random_model(0, connections="tables", towers=(), ports=1, max_port_width=3, core=core)
    limit, aims = estimate(large).luts // 2, []

    def fit(budget):
        aims.append(budget.max_luts)
        return large if len(aims) == 1 else small

    assert budgets.fitted_within(Budget(max_luts=limit), fit) == small
    assert aims[0] == limit > aims[1]
    assert len(aims) == 2


def test_a_retrained_model_keeps_the_latency_of_the_earlier_one():
    shallow, deep = (random_model(0, connections="weights", towers=(size,)) for size in (1, 5))
    assert timing(shallow) != timing(deep)
    assert timing(budgets.with_latency_of(shallow, deep)) == timing(shallow)
    assert timing(budgets.with_latency_of(deep, shallow)) == timing(deep)
