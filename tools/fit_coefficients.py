"""Fits the polynomials of the kernel prelude and prints kernels_src/prelude/coefficients.h."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.prec = 1400
CHUNK_BITS = 24
CHUNK_COUNT = 50


@dataclass(frozen=True)
class Fit:
    """A function to approximate, with a (low, high, terms) for each precision that needs it."""

    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    single: tuple[float, float, int] | None
    double: tuple[float, float, int]


def of_square(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    a = 2 * (1 + t) / (1 - t)
    return mp.erfc(a) * mp.exp(a * a)


FITS = [
    Fit(
        "exp_terms",
        "(exp(r) - 1 - r) / r^2, in r",
        lambda r: (mp.expm1(r) - r) / r**2,
        (-0.3467, 0.3468, 5),
        (-0.3467, 0.3468, 11),
    ),
    Fit(
        "log_terms",
        "(2 atanh(s) - 2s) / s^3, in s^2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3),
        (0, 0.0295, 3),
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
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        None,
        (0, 1, 21),
    ),
    Fit(
        "short_atan_terms",
        "The same, for a result in f32",
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        None,
        (0, 1, 10),
    ),
    Fit(
        "erf_terms",
        "erf(x) / x - 1, in x^2",
        of_square(lambda x: mp.erf(x) / x - 1),
        (0, 1, 7),
        (0, 1, 13),
    ),
    Fit(
        "erfc_terms",
        "erfc(a) exp(a^2), in (a - 2) / (a + 2)",
        scaled_erfc,
        (-0.334, 0.334, 7),
        (-0.334, 0.5, 17),
    ),
]


def literals(fit: Fit, low: float, high: float, terms: int, suffix: str) -> str:
    """Chebyshev interpolation, which is within a fraction of a bit of the minimax fit."""
    with mp.workprec(200):
        coefficients = mp.chebyfit(fit.function, [low, high], terms)
    digits = 9 if suffix else 17
    return ", ".join(f"{float(c):.{digits - 1}e}{suffix}" for c in coefficients)


def two_over_pi_chunks() -> str:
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
        print(f"constexpr double {fit.name}_f64[] = {{{literals(fit, *fit.double, '')}}};\n")
    print(f"/// The binary digits of 2/pi, {CHUNK_BITS} at a time.")
    print(f"constexpr int two_over_pi_chunks[] = {{{two_over_pi_chunks()}}};\n")
    print("}  // namespace kernary::detail")


if __name__ == "__main__":
    main()
