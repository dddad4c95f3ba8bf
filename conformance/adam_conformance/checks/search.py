"""At the deep depth, Hypothesis draws further scenarios, with settings and gradients of any size."""

from collections.abc import Iterator
from random import Random

from adam_conformance.checks.suite import Check, Suite
from adam_conformance.judge import Failure
from adam_conformance.runner.results import Result
from adam_conformance.scenarios.drawing import draw_scenario
from adam_conformance.scenarios.model import is_playable
from adam_conformance.scenarios.owners import Owner

EXAMPLES = 1000


def checks(suite: Suite) -> Iterator[Check]:
    if suite.subject.deep:
        yield Check(Owner.PLAIN.value, _search)


def _search(suite: Suite, result: Result) -> None:
    import hypothesis

    failures: list[Failure] = []

    @hypothesis.seed(suite.subject.seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # not whichever profile the user's project has loaded
        max_examples=EXAMPLES,
        phases=(hypothesis.Phase.generate,),  # our own shrinker knows the conditions
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(hypothesis.strategies.randoms(use_true_random=True))
    def play(random: Random) -> None:
        if not failures and is_playable(scenario := draw_scenario(random)):
            try:
                suite.survey.play(scenario, result, shrinking=True)
            except Failure as failure:
                failures.append(failure)
            suite.survey.interpreter.forget()  # no other scenario has these settings

    suite.survey.require_running()
    play()
    if failures:
        raise failures[0]
