"""Measured error beside its bound, as inline SVG."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from adam_conformance.reports.elements import add
from adam_conformance.runner.results import Report

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 260, 50, 16, 12, 42


class Plot(NamedTuple):
    title: str
    x_label: str
    points: list[tuple[float, float, float]]  # x, a measured value, and its bound or infinity
    unit: str = "u"
    floor: float = 0.1  # smaller values are drawn at this height


def plots(report: Report) -> Iterator[Plot]:
    for result in report.results:
        if result.samples and result.name == "accuracy/default-betas":
            worst = {step: (step, error, bound) for step, _, error, bound in sorted(result.samples, key=lambda s: s[2])}
            yield Plot(f"{result.dtype}, by step", "step", sorted(worst.values()))
        elif result.samples and result.name == "update/first-step":
            points = sorted((math.log10(size), error, bound) for _, size, error, bound in result.samples)
            yield Plot(f"{result.dtype}, by gradient size", "log₁₀ |g|, first step", points)


def code_book_plots(report: Report) -> Iterator[Plot]:
    for result in report.results:
        for moment, codes, errors in result.books:
            sizes = [(float(number), abs(code), math.inf) for number, code in enumerate(codes) if code]
            yield Plot(
                f"{result.dtype}, the {len(codes)} codes of {moment}",
                "code, in order",
                sizes,
                "size",
                min(y for _, y, _ in sizes),
            )
            points = [(size, error, math.inf) for size, error in errors]
            yield Plot(
                f"{result.dtype}, error of {moment}", "log₁₀ of its share of the block's largest", points, "error", 1e-3
            )


def _ticks(low: float, high: float) -> range:
    first, last = math.floor(low), max(math.ceil(high), math.floor(low) + 1)
    stride = math.ceil((last - first) / 9)
    return range(first, last + stride, stride)


def draw(parent: Element, plot: Plot) -> None:
    figure = add(parent, "figure")
    add(figure, "figcaption", plot.title)
    svg = add(
        figure,
        "svg",
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=plot.title,
    )
    xs = _ticks(plot.points[0][0], plot.points[-1][0])
    ys = _ticks(
        math.log10(plot.floor), math.log10(max(1, *(y for point in plot.points for y in point[1:] if y < math.inf)))
    )

    def x_at(x: float) -> float:
        return round(_LEFT + (x - xs[0]) / (xs[-1] - xs[0]) * (_WIDTH - _LEFT - _RIGHT), 1)

    def y_at(units: float) -> float:
        share = (math.log10(max(units, plot.floor)) - ys[0]) / (ys[-1] - ys[0])
        return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM), 1)

    for power in ys:
        y = y_at(10.0 ** min(power, 308))
        add(svg, "line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y, y2=y, class_="grid")
        add(
            svg,
            "text",
            f"{10.0**power:g}" if -3 < power < 4 else f"1e{power}",
            x=_LEFT - 6,
            y=y + 4,
            text_anchor="end",
        )
    for x in xs:
        add(svg, "text", str(x), x=x_at(x), y=_HEIGHT - _BOTTOM + 17, text_anchor="middle")
    add(svg, "text", plot.x_label, x=x_at((xs[0] + xs[-1]) / 2), y=_HEIGHT - 6, text_anchor="middle")
    add(svg, "text", plot.unit, x=2, y=_TOP + 16)
    add(
        svg,
        "polyline",
        points=" ".join(f"{x_at(x)},{y_at(bound)}" for x, _, bound in plot.points if bound < math.inf),
        class_="bound",
    )
    for position, error, bound in plot.points:
        dot = add(
            svg,
            "circle",
            cx=x_at(position),
            cy=y_at(error),
            r=4 if len(plot.points) < 100 else 2,
            class_="outside" if error > bound else "inside",
        )
        add(dot, "title", f"error {error:g} u, bound {bound:g} u" if bound < math.inf else f"{error:.4g}")
