"""Fits the polynomials of the kernel prelude and prints kernels_src/prelude/coefficients.h."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.prec = 200
CHUNK_BITS = 24
CHUNK_COUNT = 50
NODES_PER_TERM = 6
REWEIGHTINGS = 12

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """A function to approximate, with a (low, high, terms) for each precision that needs it.

    `weight` says how much an error at each point matters to the result that is made from the fit.
    """

    name: str
    meaning: str
    function: Function
    single: tuple[float, float, int] | None
    double: tuple[float, float, int] | None
    weight: Function | None = None


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def exp2_slope(f: mp.mpf) -> mp.mpf:
    return (2**f - 1) / f


def atan_series(z: mp.mpf) -> mp.mpf:
    t = mp.sqrt(z)
    return (mp.atan(t) - t) / t**3


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    a = 3.75 * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)


def stirling_series(x: mp.mpf) -> mp.mpf:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


FITS = [
    Fit(
        "exp_terms",
        "(exp(r) - 1 - r) / r^2, in r",
        lambda r: (mp.expm1(r) - r) / r**2,
        (-0.3467, 0.3468, 5),
        (-0.3467, 0.3468, 11),
        lambda r: r**2 / mp.exp(r),
    ),
    Fit(
        "expm1_terms",
        "The same, for a result that may be near 0",
        lambda r: (mp.expm1(r) - r) / r**2,
        (-0.3467, 0.3468, 6),
        None,
    ),
    Fit(
        "exp2_terms",
        "(2^f - 1) / f, in f",
        exp2_slope,
        (-0.5, 0.5, 5),
        (-0.5, 0.5, 10),
        lambda f: abs(f) / 2**f,
    ),
    Fit("short_exp2_terms", "The same, for a result in f32", exp2_slope, None, (-0.5, 0.501, 7)),
    Fit(
        "sinh_terms",
        "(sinh(x) - x) / x^3, in x^2",
        of_square(lambda x: (mp.sinh(x) - x) / x**3),
        (0, 2.25, 4),
        (0, 2.25, 8),
    ),
    Fit(
        "tanh_terms",
        "(tanh(x) - x) / x^3, in x^2",
        of_square(lambda x: (mp.tanh(x) - x) / x**3),
        (0, 0.49, 5),
        (0, 0.49, 12),
        lambda z: z,
    ),
    Fit(
        "log1p_terms",
        "(log(1 + f) - f) / f^2, in f",
        lambda f: (mp.log1p(f) - f) / f**2,
        (-0.293, 0.4143, 9),
        None,
        abs,
    ),
    Fit(
        "short_log2_terms",
        "2 atanh(s) / (s ln 2), in s^2",
        of_square(lambda s: 2 * mp.atanh(s) / (s * mp.ln2)),
        None,
        (0, 0.0295, 5),
    ),
    Fit(
        "log_terms",
        "(2 atanh(s) - 2s) / s^3, in s^2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3),
        None,
        (0, 0.0295, 7),
    ),
    Fit(
        "precise_log_terms",
        "(2 atanh(s) - 2s - 2s^3/3) / s^5, in s^2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
        None,
        (0, 0.0295, 8),
    ),
    Fit(
        "sin_terms",
        "(sin(r) - r) / r^3, in r^2",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        (0, 0.617, 4),
        (0, 0.617, 7),
    ),
    Fit(
        "cos_terms",
        "(cos(r) - 1) / r^2, in r^2",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        (0, 0.617, 4),
        (0, 0.617, 7),
    ),
    Fit(
        "atan_terms",
        "(atan(t) - t) / t^3, in t^2",
        atan_series,
        None,
        (0, 1, 21),
    ),
    Fit(
        "short_atan_terms",
        "The same, for a result in f32",
        atan_series,
        None,
        (0, 1, 10),
    ),
    Fit(
        "erf_terms",
        "erf(x) / x - 1, in x^2",
        of_square(lambda x: mp.erf(x) / x - 1),
        (0, 1, 7),
        (0, 1, 12),
    ),
    Fit(
        "erfc_terms",
        "log2(erfc(1 + t)), in t",
        lambda t: mp.log(mp.erfc(1 + t), 2),
        (0, 3, 6),
        (0, 5, 15),
        lambda t: mp.erfc(1 + t) + 1e-15,  # The floor keeps the far end from straying.
    ),
    Fit(
        "normal_tail_terms",
        "(1 + log2 of the normal distribution's tail beyond a) / a, in a",
        lambda a: (1 + mp.log(mp.ncdf(-a), 2)) / a,
        (0, 6, 5),
        None,
        lambda a: a * mp.ncdf(-a),
    ),
    Fit(
        "scaled_erfc_terms",
        "(1 + 2a) exp(a^2) erfc(a), in (a - 3.75) / (a + 3.75)",
        scaled_erfc,
        None,
        (-1, 0.77, 23),
    ),
    Fit(
        "short_scaled_erfc_terms",
        "The same, for a result in f32",
        scaled_erfc,
        None,
        (-1, 0.47, 11),
    ),
    Fit(
        "asin_terms",
        "(asin(x) - x) / x^3, in x^2",
        of_square(lambda x: (mp.asin(x) - x) / x**3),
        (0, 0.25, 6),
        (0, 0.25, 13),
    ),
    Fit(
        "log_gamma_terms",
        "log(gamma(2 + t)) / t, in t",
        lambda t: mp.loggamma(2 + t) / t,
        None,
        (-0.75, 0.5, 23),
    ),
    Fit(
        "stirling_terms",
        "x times what Stirling's formula lacks of log(gamma(x)), in 1 / x^2",
        of_square(lambda inverse: stirling_series(1 / inverse)),
        None,
        (0, 0.01385, 6),
    ),
    Fit(
        "sin_pi_terms",
        "sin(pi r) / (pi r), in r^2",
        of_square(mp.sincpi),
        None,
        (0, 0.25, 9),
    ),
]


def weighted_fit(
    function: Function, weight: Function, low: float, high: float, terms: int
) -> list[mp.mpf]:
    """Lawson's method: least squares, repeated with more emphasis where the error was large."""
    count = NODES_PER_TERM * terms
    nodes = [low + (high - low) * mp.sinpi(mp.mpf(i + 0.5) / count / 2) ** 2 for i in range(count)]
    powers = mp.matrix([[weight(x) * x**k for k in reversed(range(terms))] for x in nodes])
    values = mp.matrix([weight(x) * function(x) for x in nodes])
    emphasis = [mp.mpf(1)] * count
    for _ in range(REWEIGHTINGS):
        emphasised = powers.T * mp.diag(emphasis)
        coefficients = mp.lu_solve(emphasised * powers, emphasised * values)
        errors = powers * coefficients - values
        emphasis = [each * abs(errors[i]) for i, each in enumerate(emphasis)]
    return list(coefficients)


def literals(fit: Fit, low: float, high: float, terms: int, suffix: str) -> str:
    """Either method is within a fraction of a bit of the minimax fit."""
    if fit.weight:
        coefficients = weighted_fit(fit.function, fit.weight, low, high, terms)
    else:
        coefficients = mp.chebyfit(fit.function, [low, high], terms)
    digits = 9 if suffix else 17
    return ", ".join(f"{float(c):.{digits - 1}e}{suffix}" for c in coefficients)


def two_over_pi_chunks() -> str:
    with mp.workprec(2 * CHUNK_BITS * CHUNK_COUNT):
        bits = int(2 / mp.pi * 2 ** (CHUNK_BITS * CHUNK_COUNT))
    shifts = range(CHUNK_BITS * (CHUNK_COUNT - 1), -1, -CHUNK_BITS)
    return ", ".join(f"0x{(bits >> shift) % 2**CHUNK_BITS:06X}" for shift in shifts)


def main() -> None:
    print("// Made by tools/fit_coefficients.py. Highest power first.\n#pragma once\n")
    print("namespace kernary::detail {\n")
    for fit in FITS:
        print(f"/// {fit.meaning}.")
        if fit.single:
            print(f"constexpr float {fit.name}_f32[] = {{{literals(fit, *fit.single, 'F')}}};")
        if fit.double:
            print(f"constexpr double {fit.name}_f64[] = {{{literals(fit, *fit.double, '')}}};")
        print()
    print(f"/// The binary digits of 2/pi, {CHUNK_BITS} at a time.")
    print(f"constexpr int two_over_pi_chunks[] = {{{two_over_pi_chunks()}}};\n")
    print("}  // namespace kernary::detail")


if __name__ == "__main__":
    main()
