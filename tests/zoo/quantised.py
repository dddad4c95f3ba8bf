"""AdamW with m and v as block-wise codes and scales: right designs and broken ones, written apart from the probe."""

from copy import deepcopy
from types import SimpleNamespace

import ml_dtypes
import numpy as np

F32, F64, BF16 = np.float32, np.float64, ml_dtypes.bfloat16
RIGHT, BROKEN = {}, {}


def make_books(m, v):
    """Sorted code books from positive magnitudes: signed for m, unsigned for v, both with zero."""
    return {"m": np.r_[-m[::-1], 0, m].astype(F32), "v": np.r_[0, v].astype(F32)}


def decades(first):
    """Seven decades up to 1, each cut evenly into twice as many codes as the one below."""
    return np.concatenate([np.linspace(0.1, 1, (first << i) + 1)[1:] * 10.0 ** (i - 6) for i in range(7)])


DYNAMIC = make_books(decades(1), decades(2))
LINEAR4 = make_books(np.arange(1, 8) / 7, np.arange(1, 16) / 15)
E4M3 = np.arange(1, 127, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(F64) / 448


class Base:
    """8-bit non-uniform books, blocks of 256, absmax scales, nearest code; θ from the moments before they are stored.

    In the hooks, `s` is one tensor's settings and state, and `q` is one of its two moments.
    """

    dtypes = ("float32",)
    fault, block, smallest, moments, books = None, 256, 4096, "mv", DYNAMIC

    def __init_subclass__(cls, **settings):
        """Class keywords become class attributes (hooks too), and the class joins BROKEN or RIGHT."""
        for key, value in settings.items():
            setattr(cls, key, value)
        (BROKEN if cls.fault else RIGHT)[cls.__name__] = cls

    def __init__(self, params, *, lr, betas, eps, weight_decay):
        self.slots = []
        self.add_group(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def add_group(self, params, *, lr, betas, eps, weight_decay):
        for p in params:
            s = SimpleNamespace(t=0, lr=lr, first_lr=lr, b1=betas[0], b2=betas[1], eps=eps, wd=weight_decay)
            about = {"shape": p.shape, "size": p.size, "index": len(self.slots), "t": 0, "codes": None, "scales": None}
            s.m, s.v = (SimpleNamespace(name=name, plain=np.zeros(p.shape, F32), **about) for name in "mv")
            self.slots.append(s)

    def set_lr(self, lr):
        for s in self.slots:
            s.lr = lr

    def step(self, grads, params):
        with np.errstate(all="ignore"):
            return [self.step_one(s, g, p) for s, g, p in list(zip(self.slots, grads, params, strict=True))]

    def step_one(self, s, g, p):
        s.t += 1
        h = SimpleNamespace(**vars(s) | (self.overrides(s) if self.quantises(s.m) or self.quantises(s.v) else {}))
        g, used = g.astype(F64), []
        for q, beta, x in ((s.m, h.b1, g), (s.v, h.b2, g * g)):
            q.t, q.contiguous, old = s.t, p.flags.c_contiguous, self.read(q)
            new = np.array(beta * old.astype(F64) + (1 - beta) * x, F32, order="C")
            if self.quantises(q):
                self.store(q, new.ravel())
                new = self.used(q, old, new)
            else:
                q.plain = new
            used.append(new.astype(F64) / (1 - beta**h.t))
        return np.array(p.astype(F64) * (1 - h.lr * h.wd) - h.lr * used[0] / (np.sqrt(used[1]) + h.eps), p.dtype)

    def get_state(self):
        with np.errstate(all="ignore"):
            moments = {name: [self.read(getattr(s, name)) for s in self.slots] for name in "mv"}
        return {"t": max((s.t for s in self.slots), default=0), **moments}

    def save(self):
        return deepcopy(self.slots)

    def load(self, saved):
        self.slots = deepcopy(saved)
        with np.errstate(all="ignore"):
            for q in [q for s in self.slots for q in (s.m, s.v) if q.codes is not None]:
                vars(q).update(self.loaded(q))

    def store(self, q, x):
        width = self.width(q)
        blocks = np.pad(x, (0, -x.size % width), mode="edge").reshape(-1, width)
        q.scales, q.plain = self.scales(q, blocks).astype(F32), None
        y = blocks / np.where(q.scales == 0, 1, q.scales).astype(F64)
        q.codes = self.choose(q, self.books[q.name].astype(F64), y).astype(np.uint8)

    def read(self, q):
        return q.plain.copy() if q.codes is None else self.decode(q).ravel()[: q.size].reshape(q.shape)

    def decode(self, q):
        return self.books[q.name][q.codes] * q.scales

    def width(self, q):
        return self.block or q.size

    def quantises(self, q):
        return q.name in self.moments and q.size >= self.smallest

    def scales(self, q, blocks):
        return np.abs(blocks).max(axis=1, keepdims=True)

    def choose(self, q, book, y):
        return np.searchsorted((book[:-1] + book[1:]) / 2, y)

    def overrides(self, s):
        return {}  # the settings that the quantised path replaces

    def used(self, q, old, new):
        return new  # the moment that θ is formed from

    def loaded(self, q):
        return {}  # the fields of a quantised moment that a checkpoint replaces


RIGHT["Base"] = Base


class Block96(Base, block=96):
    """Blocks of 96, which is no power of two."""


class WholeTensor(Base, block=None):
    """One scale for the whole tensor."""


class PerRow(Base, width=lambda self, q: q.shape[-1]):
    """One scale for each row, along the last axis."""


class Linear4Bit(Base, block=128, books=LINEAR4):
    """4-bit evenly spaced codes, in blocks of 128."""


class Fp8(Base, books=make_books(E4M3, E4M3)):
    """FP8 (e4m3) codes, with the block's largest value at 448."""


class OnlyM(Base, moments="m"):
    """m is quantised and v stays in float32."""


class OnlyDivisibleMatrices(Base, quantises=lambda self, q: len(q.shape) > 1 and q.size >= 4096 and q.size % 256 == 0):
    """Only tensors of rank 2 or more whose size the block divides are quantised."""


class EverySize(Base, smallest=1, block=64):
    """Every tensor that has an element is quantised, in blocks of 64."""


class MinMax(Base, books=dict.fromkeys("mv", np.arange(255) / 254)):
    """255 evenly spaced codes span each block's minimum and maximum."""

    def scales(self, q, blocks):
        q.low = blocks.min(axis=1, keepdims=True)
        blocks -= q.low
        return blocks.max(axis=1, keepdims=True)

    def decode(self, q):
        return (q.low + super().decode(q)).astype(F32)


class MinMaxWithZero(MinMax, decode=lambda self, q: np.where(q.zero, F32(0), MinMax.decode(self, q))):
    """Codes span the minimum and maximum, and an exact zero is kept (the spare code, held here as a mask)."""

    def scales(self, q, blocks):
        q.zero = blocks == 0
        return super().scales(q, blocks)


class FromRequantised(Base, used=lambda self, q, old, new: self.read(q)):
    """θ is formed from the moments after they are quantised again."""


class Bfloat16Scales(Base, scales=lambda self, q, b: Base.scales(self, q, b).astype(BF16)):
    """Scales are rounded to bfloat16 before the codes are chosen."""


class VRoundedUp(Base):
    """v takes the next code up, so it is never too small."""

    def choose(self, q, book, y):
        return np.searchsorted(book[:-1], y) if q.name == "v" else super().choose(q, book, y)


class VWithoutZero(Linear4Bit, books=LINEAR4 | {"v": np.arange(1, 17, dtype=F32) / 16}):
    """4-bit codes, with a book for v that starts at 1/16."""


class RootOfV(Base, decode=lambda self, q: Base.decode(self, q) ** (2 if q.name == "v" else 1)):
    """√v is quantised in place of v."""

    def store(self, q, x):
        super().store(q, np.sqrt(x) if q.name == "v" else x)


class Stochastic(Base):
    """One of the two neighbouring codes, without bias; seeded by step and tensor, so checkpoints resume."""

    def choose(self, q, book, y):
        low, draw = np.searchsorted(book[1:-1], y), np.random.default_rng([q.t, q.index, ord(q.name)]).random(y.shape)
        return low + (draw < (y - book[low]) / np.diff(book)[low])


class UpdateSlightlyLong(Base, fault="step", overrides=lambda self, s: {"lr": s.lr * 1.00001, "wd": s.wd / 1.00001}):
    """The quantised path's update is too long by a relative 1e-5."""


class DecayDropped(Base, fault="step", overrides=lambda self, s: {"wd": 0}):
    """The quantised path has no weight decay."""


class StaleLr(Base, fault="step", overrides=lambda self, s: {"lr": s.first_lr}):
    """The quantised path keeps the α that it was built with."""


class CounterAhead(Base, fault="step", overrides=lambda self, s: {"t": s.t + 1}):
    """The quantised path corrects the bias for the next step."""


class EpsBeforeCorrection(Base, fault="step", overrides=lambda self, s: {"eps": s.eps / (1 - s.b2**s.t) ** 0.5}):
    """The quantised path alone adds ε to the uncorrected √v."""


class Beta1Fixed(Base, fault="step", overrides=lambda self, s: {"b1": 0.9}):
    """The quantised path has β1 = 0.9 built in."""


class PreviousM(Base, fault="step", used=lambda self, q, old, new: old if q.name == "m" and q.t > 1 else new):
    """After the first step, the quantised path forms θ from the m of the step before."""


class Truncates(Base, fault="quantiser"):
    """Codes are rounded toward zero."""

    def choose(self, q, book, y):
        return np.where(y < 0, np.searchsorted(book[:-1], y), np.searchsorted(book[1:], y, "right"))


class StridedTruncates(Truncates, fault="quantiser"):
    """The fallback for parameters that are not C-contiguous rounds codes toward zero."""

    def choose(self, q, book, y):
        return (Base if q.contiguous else Truncates).choose(self, q, book, y)


class NeighboursScale(Base, fault="quantiser", scales=lambda self, q, b: np.roll(Base.scales(self, q, b), 1)):
    """Each block is coded with, and keeps, the scale of the block before."""


class StaleScale(Base, fault="quantiser"):
    """A scale never shrinks: the maximum starts from the last step's scale."""

    def scales(self, q, blocks):
        return np.maximum(super().scales(q, blocks), 0 if q.scales is None else q.scales)


class TailBorrowsScale(Base, fault="quantiser"):
    """The last, partial block takes the scale of the last full one."""

    def scales(self, q, blocks):
        return super().scales(q, blocks)[np.minimum(np.arange(len(blocks)), q.size // self.block - 1)]


class ScaleSkipsLast(Base, fault="quantiser", scales=lambda self, q, b: Base.scales(self, q, b[:, :-1])):
    """A block's last element is left out of its maximum."""


class SignedMaximum(Base, fault="quantiser", scales=lambda self, q, b: np.abs(b.max(axis=1, keepdims=True))):
    """The scale is |max x| where it should be max |x|."""


class HighRankTransposed(Base, fault="quantiser"):
    """From rank 3, moments are stored in column-major order and read in row-major order."""

    def store(self, q, x):
        super().store(q, x.reshape(q.shape).ravel("F" if len(q.shape) > 2 else "C"))


class LaterTensorsFirstScale(Base, fault="quantiser"):
    """From the third tensor of the list, every block is coded with the scale of the tensor's first block."""

    def scales(self, q, blocks):
        return super().scales(q, blocks)[np.arange(len(blocks)) * (q.index < 2)]


class IndexWraps(Base, fault="quantiser", scales=lambda self, q, b: Base.scales(self, q, b[np.r_[: len(b)] % 256])):
    """The block's index wraps in 8 bits, so elements past 65,536 get the scales of early blocks."""


class BookCutShort(Base, fault="quantiser", choose=lambda self, q, book, y: Base.choose(self, q, book[:-1], y)):
    """The search never reaches the last code, so a block's largest positive value does not come back."""


class TinyMLosesSign(Base, fault="quantiser"):
    """An m under a thousandth of its block's scale is stored without its sign."""

    def choose(self, q, book, y):
        return super().choose(q, book, np.where(np.abs(y) < 1e-3, np.abs(y), y))


class CodesLost(Base, fault="checkpoint", loaded=lambda self, q: {"codes": q.codes * (q.name == "m")}):
    """A checkpoint loses v's codes, which come back as zero."""


class ScalesLost(Base, fault="checkpoint", loaded=lambda self, q: {"scales": np.ones_like(q.scales)}):
    """A checkpoint loses the scales, which come back as one."""


class ScalesNarrowed(Base, fault="checkpoint", loaded=lambda self, q: {"scales": q.scales.astype(BF16).astype(F32)}):
    """A checkpoint holds the scales in bfloat16."""


class CodesNarrowed(Base, fault="checkpoint", loaded=lambda self, q: {"codes": np.minimum(q.codes, 127)}):
    """A checkpoint casts the codes to int8, saturating."""


class RequantisedOnLoad(Base, fault="checkpoint"):
    """A checkpoint holds the dequantised moments in float16, and loading quantises them again."""

    def loaded(self, q):
        self.store(q, self.read(q).astype(np.float16).astype(F32).ravel())
        return {}
