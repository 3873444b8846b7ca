"""Hand ports of tests/programs.py to JAX, each all under one jit. Where there are two good ways to
write one, both are here, and the benchmark takes the faster."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from programs import laplacian, slopes

jax.config.update("jax_enable_x64", True)
UNROLLED = 10  # rounds of a loop over a small grid


def _inside(a: Any, change: Any) -> Any:
    return a + jnp.pad(change, 1)


def _rows_and_columns(a: Any) -> tuple[Any, Any]:
    return jnp.arange(a.shape[0])[:, None], jnp.arange(a.shape[1])


@partial(jax.jit, static_argnums=2)
def heat(u: Any, rate: float, steps: int) -> Any:
    row, _ = _rows_and_columns(u)

    def step(_: Any, u: Any) -> Any:
        inner = jnp.pad(u[1:-1, 1:-1] + rate * laplacian(u), 1, "edge")
        return jnp.where(row == 0, 100.0, jnp.where(row == len(u) - 1, 0.0, inner))

    u = lax.fori_loop(0, steps, step, u, unroll=UNROLLED)
    return u.mean(), u


@partial(jax.jit, static_argnums=2)
def heat_by_joins(u: Any, rate: float, steps: int) -> Any:
    def step(_: Any, u: Any) -> Any:
        inner = u[1:-1, 1:-1] + rate * laplacian(u)
        rows = jnp.concatenate([inner[:, :1], inner, inner[:, -1:]], 1)
        return jnp.pad(rows, ((1, 1), (0, 0)), constant_values=((100.0, 0.0), (0, 0)))

    u = lax.fori_loop(0, steps, step, u, unroll=UNROLLED)
    return u.mean(), u


@partial(jax.jit, static_argnums=(0, 1, 2))
def _cavity(gathers: bool, n: int, steps: int, viscosity: float = 0.05) -> Any:
    h = 1 / (n - 1)
    dt = 0.2 * h * h / viscosity
    zeros = jnp.zeros((n, n))
    nearest = jnp.clip(jnp.arange(n) - 1, 0, n - 3)

    def step(_: Any, state: Any) -> Any:
        u, v, p = state
        (ux, uy), (vx, vy) = slopes(u, h), slopes(v, h)
        du = viscosity * laplacian(u) / h**2 - u[1:-1, 1:-1] * ux - v[1:-1, 1:-1] * uy
        dv = viscosity * laplacian(v) / h**2 - u[1:-1, 1:-1] * vx - v[1:-1, 1:-1] * vy
        u, v = _inside(u, dt * du), _inside(v, dt * dv)
        source = (slopes(u, h)[0] + slopes(v, h)[1]) * (h * h / dt)

        def relax(_: Any, p: Any) -> Any:
            inner = p[1:-1, 1:-1] + 0.24 * (laplacian(p) - source)
            if gathers:
                return jnp.where(_rows_and_columns(p)[0] == n - 1, 0, inner[nearest][:, nearest])
            rows = jnp.concatenate([inner[:, :1], inner, inner[:, -1:]], 1)
            return jnp.concatenate([rows[:1], rows, zeros[:1]])

        p = lax.fori_loop(0, 40, relax, p, unroll=UNROLLED)
        px, py = slopes(p, h)
        return _inside(u, -dt * px), _inside(v, -dt * py), p

    return lax.fori_loop(0, steps, step, (zeros.at[-1].set(1), zeros, zeros))


@partial(jax.jit, static_argnums=1)
def antenna(permittivity: Any, steps: int) -> Any:
    rows, columns = permittivity.shape
    dtype = permittivity.dtype
    gain = 0.5 / permittivity[1:-1, 1:-1]

    def step(state: Any, pulse: Any) -> Any:
        ez, hx, hy = state
        hx -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy += 0.5 * (ez[1:] - ez[:-1])
        ez = _inside(ez, gain * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1]))
        ez = ez.at[rows // 2, columns // 2].add(pulse)
        return (ez, hx, hy), ez[rows // 2 + 5, columns // 2]

    shapes = [(rows, columns), (rows, columns - 1), (rows - 1, columns)]
    pulses = jnp.sin(0.3 * jnp.arange(steps)).astype(dtype)
    (ez, _, _), probe = lax.scan(step, tuple(jnp.zeros(each, dtype) for each in shapes), pulses)
    return ez, probe


@jax.jit
def poisson(load: Any, tolerance: float) -> Any:
    start = jnp.sum(load * load)

    def step(state: Any) -> Any:
        x, r, d, before, rounds = state
        image = -laplacian(jnp.pad(d, 1))
        length = before / jnp.sum(d * image)
        x, r = x + length * d, r - length * image
        size = jnp.sum(r * r)
        return x, r, r + (size / before) * d, size, rounds + 1

    first = (jnp.zeros_like(load), load, load, start, 0)
    x, *_, rounds = lax.while_loop(lambda state: state[3] > tolerance**2 * start, step, first)
    return x, rounds


@partial(jax.jit, static_argnums=(0, 5))
def _orbits(
    by_component: bool, position: Any, velocity: Any, mass: Any, dt: float, steps: int
) -> Any:
    def step(state: Any, _: Any) -> Any:
        position, velocity = state
        if by_component:
            gaps = [each[None, :] - each[:, None] for each in position.T]
            pull = mass * lax.rsqrt(sum(each * each for each in gaps) + 0.01) ** 3
            force = jnp.stack([jnp.sum(each * pull, axis=1) for each in gaps], 1)
        else:
            gap = position[None, :, :] - position[:, None, :]
            pull = mass * lax.rsqrt(jnp.sum(gap**2, axis=-1) + 0.01) ** 3
            force = jnp.sum(gap * pull[:, :, None], axis=1)
        velocity += dt * force
        return (position + dt * velocity, velocity), 0.5 * jnp.sum(mass[:, None] * velocity**2)

    (position, velocity), kinetic = lax.scan(step, (position, velocity), length=steps)
    return kinetic, position, velocity


@partial(jax.jit, static_argnums=(0, 1, 2))
def _mandelbrot(unrolled: int, n: int, rounds: int) -> Any:
    c = jnp.linspace(-2, 0.6, n) + 1j * jnp.linspace(-1.3, 1.3, n)[:, None]

    def step(_: Any, state: Any) -> Any:
        z, count = state
        inside = z.real**2 + z.imag**2 <= 4
        return jnp.where(inside, z * z + c, z), count + inside

    first = (jnp.zeros_like(c), jnp.zeros(c.shape, jnp.int32))
    return lax.fori_loop(0, rounds, step, first, unroll=unrolled)[1:]


@partial(jax.jit, static_argnums=(0, 2, 3))
def _kmeans(by_product: bool, points: Any, k: int, rounds: int) -> Any:
    def step(_: Any, state: Any) -> Any:
        centres = state[0]
        label = jnp.argmin(jnp.sum(centres**2, axis=1) - 2 * points @ centres.T, axis=1)
        if by_product:
            members = jax.nn.one_hot(label, k, dtype=points.dtype)
            return members.T @ points / members.sum(0)[:, None], label
        return jax.ops.segment_sum(points, label, k) / jnp.bincount(label, length=k)[:, None], label

    centres, label = lax.fori_loop(0, rounds, step, (points[:k], jnp.zeros(len(points), int)))
    return centres, jnp.mean((points - centres[label]) ** 2)


@partial(jax.jit, static_argnums=(1, 2))
def _asian_option(key: Any, paths: int, days: int) -> Any:
    spot, strike, rate, volatility = 100.0, 100.0, 0.05, 0.2
    noise = jax.random.normal(key, (paths, days))
    moves = (rate - volatility**2 / 2) / days + volatility / days**0.5 * noise
    prices = spot * jnp.exp(jnp.cumsum(moves, axis=1))
    return (jnp.exp(-rate) * jnp.maximum(prices.mean(axis=1) - strike, 0).mean(),)


@partial(jax.jit, static_argnums=3)
def condensate(psi: Any, trap: Any, dt: float, steps: int) -> Any:
    k = 2 * jnp.pi * jnp.fft.fftfreq(len(psi), 16 / len(psi))
    drift = jnp.exp(-0.5j * dt * (k**2 + k[:, None] ** 2))

    def step(_: Any, psi: Any) -> Any:
        psi *= jnp.exp(-1j * dt * (trap + psi.real**2 + psi.imag**2))
        return jnp.fft.ifft2(drift * jnp.fft.fft2(psi))

    return (jnp.abs(lax.fori_loop(0, steps, step, psi)) ** 2,)


@jax.jit
def climate(temperature: Any, latitude: Any) -> Any:
    years = temperature.astype(jnp.float64).reshape(-1, 12, *temperature.shape[1:])
    anomaly = (years - jnp.nanmean(years, axis=0)).reshape(temperature.shape)
    weight = jnp.cos(jnp.radians(latitude))[:, None]
    series = jnp.nansum(anomaly * weight, (1, 2)) / jnp.sum(~jnp.isnan(anomaly) * weight, (1, 2))
    hot = jnp.percentile(jnp.nan_to_num(anomaly), 95, axis=0)
    counts, _ = jnp.histogram(jnp.nan_to_num(anomaly, nan=99), bins=50, range=(-5, 5))
    smooth = jnp.convolve(series, jnp.ones(12) / 12, "valid")
    return smooth, hot, counts, jnp.mean(anomaly, where=anomaly > hot)


PORTS = {
    "heat": [heat, heat_by_joins],
    "cavity": [partial(_cavity, False), partial(_cavity, True)],
    "antenna": [antenna],
    "poisson": [poisson],
    "orbits": [partial(_orbits, False), partial(_orbits, True)],
    "mandelbrot": [partial(_mandelbrot, 1), partial(_mandelbrot, UNROLLED)],
    "kmeans": [partial(_kmeans, False), partial(_kmeans, True)],
    "asian_option": [lambda _, *sizes: _asian_option(jax.random.key(0), *sizes)],
    "condensate": [condensate],
    "climate": [climate],
}
"""Each returns the program's results, and then the arguments that it writes to."""
