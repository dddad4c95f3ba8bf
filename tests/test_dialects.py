import pytest

import adam_conformance
from adam_oracle.dialects import SWITCHES, all_dialects
from support import causes, check_without, failed
from zoo import BROKEN, FullAdam
from zoo.dialects import speaking

SOME = [[switch] for switch in SWITCHES] + [sorted(dialect) for dialect in all_dialects()[20::29]]


@pytest.mark.parametrize("switches", SOME, ids=",".join)
def test_a_dialect_is_named_when_undeclared_and_held_to_when_declared(switches):
    assert check_without(speaking(switches)).dialect == switches
    declared = adam_conformance.check(speaking(switches), dialect=switches)
    assert (failed(declared), declared.verdict, declared.dialect) == ([], "conforms", switches)
    plain = check_without(FullAdam, dialect=switches, dtypes=["float32"])
    assert (plain.ok, plain.dialect) == (False, [])


def test_structural_checks_keep_their_strength_under_a_dialect():
    class Both(BROKEN["VectorTailSkipped"], speaking(["eps-hat"])):
        pass

    assert causes(check_without(Both, dialect="eps-hat", dtypes=["float32"])) == ["vector-tail"]


def test_a_built_in_epsilon_is_found_beside_a_dialect_and_can_be_declared():
    class FixedEpsilon(speaking(["eps-hat", "l2"])):
        def __init__(self, params, **settings):
            super().__init__(params, **settings | {"eps": 1e-8})

        add_group = None

    found = check_without(FixedEpsilon, dtypes=["float32"])
    assert (found.dialect, causes(found)) == (["eps-hat", "l2"], ["dialect", "wrong-epsilon"])
    declared = adam_conformance.check(FixedEpsilon, dialect=found.dialect, fixed_eps=1e-8)
    assert (failed(declared), declared.verdict) == ([], "partial")


@pytest.mark.parametrize("switches", ["eps-hut", "l2,no-decay", "amsgrad,amsgrad-corrected"])
def test_bad_switches_list_the_valid_ones(switches):
    with pytest.raises(adam_conformance.InputError, match=", ".join(SWITCHES)):
        adam_conformance.check("numpy", dialect=switches)
