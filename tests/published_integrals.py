"""Published test integrals: the integrand, the limits, and the true value."""

import numpy as np
from numpy import cos, cosh, exp, inf, log, pi, sin, sqrt

CONVERGENT = {
    # The battery of Kahaner (1971), Gander and Gautschi (2000) and Gonnet (2010).
    "gonnet01": (lambda x: exp(x), 0, 1, 1.7182818284590453),
    "gonnet02": (lambda x: np.where(x >= 0.3, 1.0, 0.0), 0, 1, 0.7),
    "gonnet03": (lambda x: sqrt(x), 0, 1, 0.6666666666666666),
    "gonnet04": (lambda x: 23 / 25 * cosh(x) - cos(x), -1, 1, 0.47942822668880164),
    "gonnet05": (lambda x: 1 / (x**4 + x**2 + 0.9), -1, 1, 1.582232963729673),
    "gonnet06": (lambda x: sqrt(x**3), 0, 1, 0.4),
    "gonnet07": (lambda x: 1 / sqrt(x), 0, 1, 2.0),
    "gonnet08": (lambda x: 1 / (1 + x**4), 0, 1, 0.866972987339911),
    "gonnet09": (lambda x: 2 / (2 + sin(10 * pi * x)), 0, 1, 1.1547005383792515),
    "gonnet10": (lambda x: 1 / (1 + x), 0, 1, 0.6931471805599453),
    "gonnet11": (lambda x: 1 / (1 + exp(x)), 0, 1, 0.3798854930417225),
    "gonnet12": (lambda x: x / (exp(x) - 1), 0, 1, 0.7775046341122482),
    "gonnet13": (lambda x: sin(100 * pi * x) / (pi * x), 0, 1, 0.4989868086930455),
    "gonnet14": (lambda x: sqrt(50) * exp(-50 * pi * x**2), 0, 10, 0.5),
    "gonnet15": (lambda x: 25 * exp(-25 * x), 0, 10, 1.0),
    "gonnet16": (lambda x: 50 / (pi * (2500 * x**2 + 1)), 0, 10, 0.4993633810764567),
    "gonnet17": (lambda x: 50 * (sin(50 * pi * x) / (50 * pi * x)) ** 2, 0, 1, 0.4989868086930455),
    "gonnet18": (
        lambda x: cos(cos(x) + 3 * sin(x) + 2 * cos(2 * x) + 3 * sin(2 * x) + 3 * cos(3 * x)),
        0,
        pi,
        0.8386763426944296,
    ),
    "gonnet19": (lambda x: log(x), 0, 1, -1.0),
    "gonnet20": (lambda x: 1 / (x**2 + 1.005), -1, 1, 1.5643964440690499),
    "gonnet21": (
        lambda x: 1 / cosh(20 * (x - 0.2)) + 1 / cosh(400 * (x - 0.4)) + 1 / cosh(8000 * (x - 0.6)),
        0,
        1,
        0.16349494301863723,
    ),
    "gonnet22": (
        lambda x: 4 * pi**2 * x * sin(20 * pi * x) * cos(2 * pi * x),
        0,
        1,
        -0.6346651825433925,
    ),
    "gonnet23": (lambda x: 1 / (1 + (230 * x - 30) ** 2), 0, 1, 0.013492485649467773),
    "gonnet24": (lambda x: np.floor(exp(x)), 0, 3, 17.664383539246515),
    "gonnet25": (lambda x: np.where(x < 1, x + 1, np.where(x <= 3, 3 - x, 2.0)), 0, 5, 7.5),
    # Bailey, Jeyabalan and Li, Experimental Mathematics 14 (2005), by problem number.
    "bjl05": (lambda x: sqrt(x) * log(x), 0, 1, -0.4444444444444444),
    "bjl07": (lambda x: sqrt(x) / sqrt(1 - x**2), 0, 1, 1.1981402347355923),
    "bjl09": (lambda x: log(cos(x)), 0, pi / 2, -1.088793045151801),
    "bjl12": (lambda x: exp(-x) / sqrt(x), 0, inf, 1.772453850905516),
    "bjl14": (lambda x: exp(-x) * cos(x), 0, inf, 0.5),
    "bjl15": (lambda x: sin(x) / x, 0, inf, 1.5707963267948966),
    # Piessens and others, QUADPACK (1983), by the names in the tests of GSL.
    "quadpack_f1_m0.9": (lambda x: x ** (-0.9) * log(1 / x), 0, 1, 100.0),
    "quadpack_f3_8": (lambda x: cos(256 * sin(x)), 0, pi, -0.11515036023904704),
    "quadpack_f7_m0.5": (lambda x: abs(x - 1 / 3) ** (-0.5), 0, 1, 2.7876937002347035),
    "quadpack_f13_5": (lambda x: cos(32 * x) / sqrt(x * (1 - x)), 0, 1, 0.5261971543148786),
    "quadpack_f455": (lambda x: log(x) / (1 + 100 * x**2), 0, inf, -0.36168922062077324),
    # From bug reports to SciPy and to Boost.Math, by number.
    "scipy_10305": (lambda x: exp(-(x**2)), -inf, 38, 1.772453850905516),
    "scipy_17443": (
        lambda x: exp(-((x - 116) ** 2) / (2 * 3.81**2)) / (3.81 * sqrt(2 * pi)),
        0,
        inf,
        1.0,
    ),
    "boost_706c": (lambda x: (1 - x) ** (-0.8), 0, 1, 5.0),
}
