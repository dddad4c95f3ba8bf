//! The adam-conformance harness. `adam-conformance harness` replaces this file, so do not edit it.
//!
//! It speaks the exec: protocol for a [`kernel`] or a [`library`]. See docs/kernels.md in adam-conformance.
// SPDX-License-Identifier: MIT
#![allow(dead_code)] // no program uses all of it

use std::any::Any;
use std::error::Error;
use std::io::{self, BufRead, Read, Write};
use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};
use std::str::{FromStr, Split};

/// What a hook returns. An error refuses the request.
pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A value in one of the four dtypes.
pub trait Element: Copy + Default + 'static {
    const DTYPE: &'static str;
    fn from_le(bytes: &[u8]) -> Self;
    fn to_le(self, bytes: &mut [u8]);
}

/// The bits of a bfloat16.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// The bits of a float16.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F16(pub u16);

macro_rules! element {
    ($type:ty, $dtype:literal, $raw:ty, $wrap:expr, $unwrap:expr) => {
        impl Element for $type {
            const DTYPE: &'static str = $dtype;
            fn from_le(bytes: &[u8]) -> Self {
                let mut raw = [0; std::mem::size_of::<$raw>()];
                raw.copy_from_slice(bytes);
                $wrap(<$raw>::from_le_bytes(raw))
            }
            fn to_le(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&$unwrap(self).to_le_bytes());
            }
        }
    };
}
element!(f32, "float32", u32, f32::from_bits, f32::to_bits);
element!(f64, "float64", u64, f64::from_bits, f64::to_bits);
element!(Bf16, "bfloat16", u16, Bf16, |x: Bf16| x.0);
element!(F16, "float16", u16, F16, |x: F16| x.0);

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub lr: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub eps: f64,
    pub weight_decay: f64,
}

/// Where a tensor's elements are in a buffer. Strides are in elements, and may be negative or 0.
#[derive(Clone, Debug)]
pub struct View {
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
}

impl View {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The place in the buffer of element `index` in row-major order.
    pub fn at(&self, mut index: usize) -> usize {
        let mut place = self.offset as isize;
        for (length, stride) in self.shape.iter().zip(&self.strides).rev() {
            place += (index % length) as isize * stride;
            index /= length;
        }
        place as usize
    }

    /// All its places, if it is contiguous: so always, without [`Harness::strides`].
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.size()
    }
}

/// One step of one tensor, for a kernel. The types are those of the parameters, the gradients, m and v.
pub struct Tensor<'a, P, G = P, M = P, V = M> {
    /// This tensor's elements. With [`Harness::strides`] it is a larger buffer, and the view tells where they are.
    pub params: &'a mut [P],
    pub grads: &'a mut [G],
    pub param_view: &'a View,
    pub grad_view: &'a View,
    /// Always contiguous, and of the tensor's size.
    pub m: &'a mut [M],
    pub v: &'a mut [V],
    /// This step's number, from 1.
    pub t: i64,
    pub settings: Settings,
}

/// What a library is told of one tensor.
#[derive(Clone, Debug)]
pub struct Entry {
    pub size: usize,
    pub group: usize,
    pub settings: Settings,
    pub param_view: View,
    pub grad_view: View,
    /// False only with [`Harness::absent`].
    pub has_grad: bool,
}

/// One step of all tensors, for a library. Each entry's views tell where it is in the two buffers.
pub struct List<'a, P, G = P> {
    pub params: &'a mut [P],
    pub grads: &'a mut [G],
    pub tensors: &'a [Entry],
}

/// The steps taken, and the moments of each tensor.
pub struct State<M, V = M> {
    pub t: i64,
    pub m: Vec<Vec<M>>,
    pub v: Vec<Vec<V>>,
}

/// Serves a step of one tensor. The harness keeps m, v and t.
pub fn kernel<P: Element, G: Element, M: Element, V: Element>(
    step: impl Fn(Tensor<P, G, M, V>) -> Outcome + 'static,
) -> Harness<Kernel> {
    let step_all = move |all: &mut Moments<M, V>, list: List<P, G>, strided: bool| {
        for (i, entry) in list.tensors.iter().enumerate().filter(|(_, entry)| entry.has_grad) {
            let own;
            let (params, grads, param_view, grad_view) = if strided {
                (&mut *list.params, &mut *list.grads, &entry.param_view, &entry.grad_view)
            } else {
                own = View { offset: 0, ..entry.param_view.clone() };
                (&mut list.params[entry.param_view.range()], &mut list.grads[entry.grad_view.range()], &own, &own)
            };
            all.t[i] += 1;
            let (m, v, t, settings) = (&mut all.m[i][..], &mut all.v[i][..], all.t[i], entry.settings);
            step(Tensor { params, grads, param_view, grad_view, m, v, t, settings })?;
        }
        Ok(())
    };
    let create = |entries: &[Entry]| {
        let mut all = Moments { t: Vec::new(), m: Vec::new(), v: Vec::new() };
        all.add(entries).map(|()| all)
    };
    let harness = Harness::new(create, step_all).set_lr().absent().groups(Moments::add);
    let Harness { dtypes, options, .. } =
        harness.state(Moments::get, Moments::set).checkpoints(Moments::save, Moments::load);
    Harness { dtypes, options, kind: PhantomData }
}

/// Serves an optimizer object `O` that keeps its own state. It has only the abilities that you then add.
pub fn library<O: 'static, P: Element, G: Element>(
    create: impl Fn(&[Entry]) -> Outcome<O> + 'static,
    step: impl Fn(&mut O, List<P, G>) -> Outcome + 'static,
) -> Harness<Library<O>> {
    Harness::new(create, move |optimizer, list, _| step(optimizer, list))
}

pub struct Kernel;
pub struct Library<O>(PhantomData<O>);

#[must_use = "call `serve`"]
pub struct Harness<Kind> {
    dtypes: Vec<Hooks>,
    options: Options,
    kind: PhantomData<Kind>,
}

impl<Kind> Harness<Kind> {
    /// Your code uses the views' shapes.
    pub fn shapes(self) -> Self {
        self.declare("shapes")
    }

    /// Your code uses their offsets and strides too, so the parameters and gradients may be any views.
    pub fn strides(self) -> Self {
        self.shapes().declare("strides")
    }

    /// A precision profile, such as `"state=float32,approximate"`.
    pub fn precision(mut self, profile: &str) -> Self {
        self.options.precision = profile.replace(char::is_whitespace, "");
        self
    }

    /// Adds the hooks for another dtype. Every dtype must have the same abilities.
    pub fn and<Other>(mut self, other: Harness<Other>) -> Self {
        let Options { precision, check } = other.options;
        if !precision.is_empty() || check.is_some() {
            fail("`precision` and `check` hold for all dtypes, so call them after `and`");
        }
        self.dtypes.extend(other.dtypes);
        self
    }

    /// Answers requests until the input ends. Exits with status 2 on a malformed one.
    pub fn serve(self) {
        if let Err(error) = serve(&self.dtypes, &self.options) {
            fail(&error.to_string());
        }
    }

    fn declare(mut self, ability: &'static str) -> Self {
        for hooks in self.dtypes.iter_mut().filter(|hooks| !hooks.has(ability)) {
            hooks.abilities.push(ability);
            hooks.abilities.sort_unstable();
        }
        self
    }
}

impl Harness<Kernel> {
    /// May refuse the settings of a new optimizer or group.
    pub fn check(mut self, check: impl Fn(Settings) -> Outcome + 'static) -> Self {
        self.options.check = Some(Box::new(check));
        self
    }
}

impl<O: 'static> Harness<Library<O>> {
    /// The step obeys each entry's `settings.lr`.
    pub fn set_lr(self) -> Self {
        self.declare("set_lr")
    }

    /// The step skips an entry without `has_grad`.
    pub fn absent(self) -> Self {
        self.declare("absent")
    }

    /// The optimizer keeps the first step's parameters, and ignores later ones.
    pub fn owns_params(self) -> Self {
        self.declare("owns_params")
    }

    /// `add` gets the entries of a new group.
    pub fn groups(mut self, add: impl Fn(&mut O, &[Entry]) -> Outcome + 'static) -> Self {
        self.own_hooks("groups").add_group = Box::new(move |object, entries| add(cast(object), entries));
        self.declare("groups")
    }

    pub fn state<M: Element, V: Element>(
        mut self,
        get: impl Fn(&O) -> Outcome<State<M, V>> + 'static,
        set: impl Fn(&mut O, State<M, V>) -> Outcome + 'static,
    ) -> Self {
        let hooks = self.own_hooks("state");
        hooks.formats.extend([("m", M::DTYPE), ("v", V::DTYPE)]);
        hooks.get = Box::new(move |object| {
            let State { t, m, v } = get(cast(object))?;
            Ok([t.to_le_bytes().to_vec(), encode_pair(&m, &v)].concat())
        });
        hooks.set = Box::new(move |object, t, sizes, bytes| {
            let (m, v) = decode_pair(sizes, bytes);
            set(cast(object), State { t, m, v })
        });
        self.declare("state")
    }

    pub fn checkpoints(
        mut self,
        save: impl Fn(&O) -> Outcome<Vec<u8>> + 'static,
        load: impl Fn(&mut O, &[u8]) -> Outcome + 'static,
    ) -> Self {
        let hooks = self.own_hooks("checkpoints");
        hooks.save = Box::new(move |object| save(cast(object)));
        hooks.load = Box::new(move |object, bytes| load(cast(object), bytes));
        self.declare("checkpoints")
    }

    // The rest is private.

    fn new<P: Element, G: Element>(
        create: impl Fn(&[Entry]) -> Outcome<O> + 'static,
        step: impl Fn(&mut O, List<P, G>, bool) -> Outcome + 'static,
    ) -> Self {
        let steps = move |object: Object, steps: Steps| {
            let (mut grads, mut params) = (decode(steps.grads), decode(steps.params));
            for _ in 0..steps.repeat {
                let list = List { params: &mut params, grads: &mut grads, tensors: steps.tensors };
                step(cast(object), list, steps.strided)?;
            }
            Ok(encode_pair(&[grads], &[params]))
        };
        let hooks = Hooks {
            dtype: P::DTYPE,
            formats: vec![("grads", G::DTYPE)],
            abilities: Vec::new(),
            create: Box::new(move |entries| Ok(Box::new(create(entries)?))),
            steps: Box::new(steps),
            add_group: Box::new(|_, _| unreachable!()),
            get: Box::new(|_| unreachable!()),
            set: Box::new(|_, _, _, _| unreachable!()),
            save: Box::new(|_| unreachable!()),
            load: Box::new(|_, _| unreachable!()),
        };
        Harness { dtypes: vec![hooks], options: Options::default(), kind: PhantomData }
    }

    fn own_hooks(&mut self, ability: &str) -> &mut Hooks {
        if self.dtypes.len() > 1 {
            fail(&format!("`{ability}` takes hooks for one dtype, so call it before `and`"));
        }
        &mut self.dtypes[0]
    }
}

// Far above what the suite sends, and low enough that no sum or product overflows.
const MOST: usize = 1 << 30;
const LONGEST_LINE: u64 = 1 << 20;
const LATEST_T: i64 = i64::MAX / 2;

type Object<'a> = &'a mut dyn Any;

/// One dtype's hooks, on bytes. Only those of its abilities are called.
#[allow(clippy::type_complexity)]
struct Hooks {
    dtype: &'static str,
    formats: Vec<(&'static str, &'static str)>,
    abilities: Vec<&'static str>,
    create: Box<dyn Fn(&[Entry]) -> Outcome<Box<dyn Any>>>,
    steps: Box<dyn Fn(Object, Steps) -> Outcome<Vec<u8>>>,
    add_group: Box<dyn Fn(Object, &[Entry]) -> Outcome>,
    get: Box<dyn Fn(Object) -> Outcome<Vec<u8>>>,
    set: Box<dyn Fn(Object, i64, &[usize], &[u8]) -> Outcome>,
    save: Box<dyn Fn(Object) -> Outcome<Vec<u8>>>,
    load: Box<dyn Fn(Object, &[u8]) -> Outcome>,
}

impl Hooks {
    fn has(&self, ability: &str) -> bool {
        self.abilities.contains(&ability)
    }
}

#[derive(Default)]
struct Options {
    precision: String,
    check: Option<Box<dyn Fn(Settings) -> Outcome>>,
}

impl Options {
    /// The format of "grads", "m" or "v" beside parameters in `dtype`.
    fn format<'a>(&'a self, role: &str, dtype: &'a str) -> &'a str {
        let mut pairs = self.precision.rsplit(',').filter_map(|word| word.split_once('='));
        pairs.find(|&(key, _)| key == role || (key == "state" && role != "grads")).map_or(dtype, |pair| pair.1)
    }
}

struct Steps<'a> {
    tensors: &'a [Entry],
    grads: &'a [u8],
    params: &'a [u8],
    repeat: usize,
    strided: bool,
}

fn fail(message: &str) -> ! {
    eprintln!("adam_harness: {message}");
    std::process::exit(2)
}

fn cast<O: 'static>(object: Object<'_>) -> &mut O {
    object.downcast_mut().expect("the object that these hooks created")
}

fn width(dtype: &str) -> usize {
    match dtype {
        "float64" => 8,
        "float32" => 4,
        _ => 2,
    }
}

fn decode<T: Element>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(width(T::DTYPE)).map(T::from_le).collect()
}

fn decode_pair<M: Element, V: Element>(sizes: &[usize], mut bytes: &[u8]) -> (Vec<Vec<M>>, Vec<Vec<V>>) {
    let mut take = |size: usize| {
        let (first, rest) = bytes.split_at(size);
        bytes = rest;
        first
    };
    let m = sizes.iter().map(|size| decode(take(size * width(M::DTYPE)))).collect();
    (m, sizes.iter().map(|size| decode(take(size * width(V::DTYPE)))).collect())
}

fn encode<T: Element>(values: &[T], bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.resize(start + values.len() * width(T::DTYPE), 0);
    for (value, place) in values.iter().zip(bytes[start..].chunks_exact_mut(width(T::DTYPE))) {
        value.to_le(place);
    }
}

fn encode_pair<A: Element, B: Element>(first: &[Vec<A>], second: &[Vec<B>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    first.iter().for_each(|values| encode(values, &mut bytes));
    second.iter().for_each(|values| encode(values, &mut bytes));
    bytes
}

/// A kernel's state. Its checkpoint is every t, every m and every v.
struct Moments<M, V> {
    t: Vec<i64>,
    m: Vec<Vec<M>>,
    v: Vec<Vec<V>>,
}

impl<M: Element, V: Element> Moments<M, V> {
    fn add(&mut self, entries: &[Entry]) -> Outcome {
        for entry in entries {
            self.t.push(0);
            self.m.push(vec![M::default(); entry.size]);
            self.v.push(vec![V::default(); entry.size]);
        }
        Ok(())
    }

    fn get(&self) -> Outcome<State<M, V>> {
        Ok(State { t: self.t[0], m: self.m.clone(), v: self.v.clone() })
    }

    fn set(&mut self, state: State<M, V>) -> Outcome {
        *self = Moments { t: vec![state.t; self.t.len()], m: state.m, v: state.v };
        Ok(())
    }

    fn save(&self) -> Outcome<Vec<u8>> {
        Ok([self.t.iter().flat_map(|t| t.to_le_bytes()).collect(), encode_pair(&self.m, &self.v)].concat())
    }

    fn load(&mut self, bytes: &[u8]) -> Outcome {
        let sizes: Vec<usize> = self.m.iter().map(Vec::len).collect();
        let due = 8 * sizes.len() + sizes.iter().sum::<usize>() * (width(M::DTYPE) + width(V::DTYPE));
        let counts = bytes.chunks_exact(8).take(sizes.len());
        let t: Vec<i64> = counts.map(|count| count.iter().rev().fold(0, |t, &byte| t << 8 | i64::from(byte))).collect();
        if bytes.len() != due || t.iter().any(|t| !(0..=LATEST_T / 2 * 3).contains(t)) {
            fail("expected a checkpoint of these tensors in the request `load`");
        }
        let (m, v) = decode_pair(&sizes, &bytes[8 * sizes.len()..]);
        *self = Moments { t, m, v };
        Ok(())
    }
}

/// A request as it is read. Its methods end the program if it is malformed.
struct Request<'a> {
    line: &'a str,
    words: Split<'a, char>,
    input: &'a mut dyn Read,
}

impl<'a> Request<'a> {
    fn expected(&self, what: &str) -> ! {
        fail(&format!("expected {what} in the request `{:.200}`", self.line))
    }

    fn need(&self, holds: bool, what: &str) {
        if !holds {
            self.expected(what);
        }
    }

    fn word(&mut self, what: &str) -> &'a str {
        self.words.next().unwrap_or_else(|| self.expected(what))
    }

    fn parse<T: FromStr>(&self, word: &str, what: &str) -> T {
        word.parse().unwrap_or_else(|_| self.expected(what))
    }

    fn real(&mut self, what: &str) -> f64 {
        let word = self.word(what);
        self.parse(word, what)
    }

    fn integer<T: FromStr + PartialOrd>(&mut self, range: RangeInclusive<T>, what: &str) -> T {
        let word = self.word(what);
        let value = self.parse(word, what);
        self.need(range.contains(&value), what);
        value
    }

    /// Ends the line, and reads what follows it.
    fn payload(&mut self, size: usize) -> Vec<u8> {
        let ended = self.words.next().is_none();
        self.need(ended, "nothing more");
        let mut bytes = vec![0; size];
        if self.input.read_exact(&mut bytes).is_err() {
            fail("the input ends within a payload");
        }
        bytes
    }

    fn contiguous_view(&mut self, shaped: bool, offset: usize) -> View {
        let what = "a SIZE for each tensor";
        let shape: Vec<usize> = match self.word(what) {
            "scalar" if shaped => Vec::new(),
            word if shaped => word.split('x').map(|length| self.parse(length, what)).collect(),
            word => vec![self.parse(word, what)],
        };
        let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
        for axis in (0..shape.len()).rev() {
            strides[axis] = stride as isize;
            stride = stride.saturating_mul(shape[axis].max(1));
        }
        self.need(stride <= MOST - offset, "at most 2^30 elements");
        View { offset, shape, strides }
    }

    /// The entries that follow `earlier`.
    fn group(&mut self, shaped: bool, earlier: &[Entry]) -> Vec<Entry> {
        let (lr, beta1, beta2) = (self.real("LR"), self.real("BETA1"), self.real("BETA2"));
        let settings = Settings { lr, beta1, beta2, eps: self.real("EPS"), weight_decay: self.real("DECAY") };
        let group = earlier.last().map_or(0, |entry| entry.group + 1);
        let mut offset = earlier.iter().map(|entry| entry.size).sum();
        let mut entries = Vec::new();
        for _ in 0..self.integer(1..=self.line.len(), "a COUNT of the sizes, from 1") {
            let view = self.contiguous_view(shaped, offset);
            let size = view.size();
            offset += size;
            entries.push(Entry { size, group, settings, param_view: view.clone(), grad_view: view, has_grad: true });
        }
        self.payload(0);
        entries
    }

    fn update_view(&mut self, view: &mut View, length: usize) {
        let what = "two views for each tensor, with a stride for each axis";
        let numbers: Vec<i32> = self.word(what).split(',').map(|number| self.parse(number, what)).collect();
        self.need(numbers.len() == 1 + view.shape.len() && numbers[0] >= 0, what);
        view.strides = numbers[1..].iter().map(|&stride| stride as isize).collect();
        view.offset = 0;
        if view.size() == 0 {
            return;
        }
        let (mut lowest, mut highest) = (i64::from(numbers[0]), i64::from(numbers[0]));
        for (&stride, &length) in numbers[1..].iter().zip(&view.shape) {
            *(if stride < 0 { &mut lowest } else { &mut highest }) += i64::from(stride) * (length as i64 - 1);
        }
        self.need(lowest >= 0 && highest < length as i64, "views that stay inside their buffers");
        view.offset = numbers[0] as usize;
    }
}

struct Slot<'a> {
    hooks: &'a Hooks,
    object: Box<dyn Any>,
    tensors: Vec<Entry>,
}

impl Slot<'_> {
    fn step(&mut self, request: &mut Request, options: &Options) -> Outcome<Vec<u8>> {
        let Slot { hooks, object, tensors } = self;
        let what = "an LR for each group";
        let lrs: Vec<f64> = request.word(what).split(',').map(|lr| request.parse(lr, what)).collect();
        request.need(lrs.len() == tensors[tensors.len() - 1].group + 1, what);
        tensors.iter_mut().for_each(|entry| entry.settings.lr = lrs[entry.group]);
        let repeat = request.integer(1..=MOST, "a REPEAT from 1");
        if hooks.has("absent") {
            let what = "a 0 or 1 for each tensor";
            let digits = request.word(what).as_bytes();
            request.need(digits.len() == tensors.len() && digits.iter().all(|digit| b"01".contains(digit)), what);
            tensors.iter_mut().zip(digits).for_each(|(entry, &digit)| entry.has_grad = digit == b'1');
        }
        let strided = hooks.has("strides");
        let mut lengths = [tensors.iter().map(|entry| entry.size).sum(); 2];
        if strided {
            lengths = lengths.map(|_| request.integer(0..=MOST, "the lengths GRADS and PARAMS"));
            for entry in tensors.iter_mut() {
                request.update_view(&mut entry.grad_view, lengths[0]);
                request.update_view(&mut entry.param_view, lengths[1]);
            }
        }
        let border = lengths[0] * width(options.format("grads", hooks.dtype));
        let payload = request.payload(border + lengths[1] * width(hooks.dtype));
        let (grads, params) = payload.split_at(border);
        (hooks.steps)(&mut **object, Steps { tensors, grads, params, repeat, strided })
    }
}

fn check(options: &Options, entries: &[Entry]) -> Outcome {
    options.check.as_ref().map_or(Ok(()), |check| check(entries[0].settings))
}

/// The payload of the reply, or a refusal.
fn answer<'a>(
    name: &str,
    request: &mut Request,
    slots: &mut [Option<Slot<'a>>; 4],
    dtypes: &'a [Hooks],
    options: &Options,
) -> Outcome<Vec<u8>> {
    let allowed = match name {
        "new" | "step" => true,
        "group" => dtypes[0].has("groups"),
        "get" | "set" => dtypes[0].has("state"),
        "save" | "load" => dtypes[0].has("checkpoints"),
        _ => false,
    };
    request.need(allowed, "a first word that the declared abilities allow");
    let place = &mut slots[request.integer(0..=3usize, "a SLOT from 0 to 3")];
    if name == "new" {
        let dtype = request.word("a DTYPE");
        let hooks = dtypes.iter().find(|hooks| hooks.dtype == dtype);
        let hooks = hooks.unwrap_or_else(|| request.expected("a declared DTYPE"));
        let tensors = request.group(hooks.has("shapes"), &[]);
        *place = None;
        check(options, &tensors)?;
        *place = Some(Slot { hooks, object: (hooks.create)(&tensors)?, tensors });
        return Ok(Vec::new());
    }
    let slot = place.as_mut().unwrap_or_else(|| request.expected("a SLOT that holds an optimizer"));
    let (hooks, object) = (slot.hooks, &mut *slot.object);
    match name {
        "step" => return slot.step(request, options),
        "get" | "save" => {
            request.payload(0);
            return if name == "get" { (hooks.get)(object) } else { (hooks.save)(object) };
        }
        "group" => {
            let added = request.group(hooks.has("shapes"), &slot.tensors);
            check(options, &added)?;
            (hooks.add_group)(object, &added)?;
            slot.tensors.extend(added);
        }
        "set" => {
            let t = request.integer(0..=LATEST_T, "a T from 0");
            let sizes: Vec<usize> = slot.tensors.iter().map(|entry| entry.size).collect();
            let each = width(options.format("m", hooks.dtype)) + width(options.format("v", hooks.dtype));
            (hooks.set)(object, t, &sizes, &request.payload(sizes.iter().sum::<usize>() * each))?;
        }
        _ => {
            let size = request.integer(0..=MOST, "BYTES, at most 1 GiB");
            (hooks.load)(object, &request.payload(size))?;
        }
    }
    Ok(Vec::new())
}

fn handshake(dtypes: &[Hooks], options: &Options) -> Outcome<String> {
    let (mut names, abilities) = (Vec::new(), &dtypes[0].abilities);
    for Hooks { dtype, formats, abilities: own, .. } in dtypes {
        if names.contains(dtype) || own != abilities {
            return Err("`and` needs another dtype, with the same abilities".into());
        }
        if let Some((role, used)) = formats.iter().find(|(role, used)| options.format(role, dtype) != *used) {
            return Err(format!("with {dtype} your {role} is {used}, so `precision` must say {role}={used}").into());
        }
        names.push(*dtype);
    }
    let fields = [("dtypes", &names.join(",")), ("abilities", &abilities.join(",")), ("precision", &options.precision)];
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    Ok(given.fold("adam 1".to_string(), |line, (key, value)| format!("{line} {key}={value}")))
}

fn read_line(input: &mut impl BufRead) -> Outcome<Option<String>> {
    let mut line = Vec::new();
    input.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    let is_long = line.len() as u64 == LONGEST_LINE;
    match (line.pop(), line.iter().find(|byte| !(b' '..=b'~').contains(byte))) {
        (None, _) => Ok(None),
        (_, Some(byte)) => Err(format!("a line holds the byte {byte:#04x}, which is not printable ASCII").into()),
        (Some(b'\n'), _) => Ok(Some(String::from_utf8(line)?)),
        _ => Err(if is_long { "a line is too long" } else { "the input ends within a line" }.into()),
    }
}

fn serve(dtypes: &[Hooks], options: &Options) -> Outcome {
    let handshake = handshake(dtypes, options)?;
    // Standard output is not kept locked: a `println!` in one of your threads would hang.
    let (mut input, mut output) = (io::stdin().lock(), io::stdout());
    let mut slots = Default::default();
    while let Some(line) = read_line(&mut input)? {
        let mut request = Request { line: &line, words: line.split(' '), input: &mut input };
        let reply = match request.word("a word") {
            "hello" => {
                request.integer(0..=MOST, "a version");
                request.payload(0);
                format!("{handshake}\n").into_bytes()
            }
            name => match answer(name, &mut request, &mut slots, dtypes, options) {
                Ok(payload) => [format!("ok {}\n", payload.len()).into_bytes(), payload].concat(),
                Err(refusal) => {
                    let text = refusal.to_string().replace(|c: char| !c.is_ascii_graphic(), " ");
                    format!("error {text:.1000}\n").into_bytes()
                }
            },
        };
        output.write_all(&reply)?;
        output.flush()?;
    }
    Ok(())
}
