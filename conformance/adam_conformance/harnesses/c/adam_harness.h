/* The adam-conformance harness. `adam-conformance harness` replaces this file, so do not edit it.
 *
 * It speaks the exec: protocol for an Adam in C99, C++11 or CUDA. See docs/kernels.md in adam-conformance.
 * SPDX-License-Identifier: MIT
 */
#ifndef ADAM_HARNESS_H
#define ADAM_HARNESS_H

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AH_MAX_RANK 8

typedef enum { AH_FLOAT32, AH_FLOAT64, AH_BFLOAT16, AH_FLOAT16 } ah_dtype;

/* What only you can know of your code. The other abilities follow from the hooks. */
enum {
    AH_SHAPES = 1,      /* it uses `rank` and `shape` */
    AH_STRIDES = 2,     /* it uses the strides too, so `params` and `grads` may be any views */
    AH_SET_LR = 4,      /* a library obeys `lr` at every step */
    AH_ABSENT = 8,      /* a library skips a tensor whose `grads` is NULL */
    AH_OWNS_PARAMS = 16 /* a library keeps the first step's parameters, and ignores later ones */
};

/* Holds no pointer to itself, so a CUDA kernel can take it by value. */
typedef struct {
    void *params, *grads; /* the first elements, during a step */
    void *m, *v;          /* always contiguous */
    size_t size;          /* in elements; may be 0 */
    int64_t t;            /* this step's number, from 1; a library counts for itself */
    double lr, beta1, beta2, eps, weight_decay;
    ah_dtype dtype, grad_dtype, m_dtype, v_dtype;
    size_t group;
    int rank;
    int64_t shape[AH_MAX_RANK];
    int64_t param_strides[AH_MAX_RANK], grad_strides[AH_MAX_RANK]; /* in elements; may be negative or 0 */
} ah_tensor;

typedef struct {
    char *data;
    size_t size, room;
} ah_bytes;

/* A hook that returns text returns NULL, or its reason to refuse the request. */
typedef struct {
    const char *dtypes;    /* such as "float32,bfloat16" */
    const char *precision; /* such as "state=float32,approximate" */
    unsigned abilities;

    /* Either a kernel, for which the harness keeps m, v and t. `check` may refuse a new tensor's settings. */
    const char *(*step)(const ah_tensor *tensor);
    const char *(*check)(const ah_tensor *tensor);

    /* Or a library, which keeps them in an object of its own. It needs the first two. */
    const char *(*create)(void **self, const ah_tensor *tensors, size_t count);
    const char *(*step_all)(void *self, const ah_tensor *tensors, size_t count);
    void (*destroy)(void *self);
    const char *(*add_group)(void *self, const ah_tensor *added, size_t count);
    /* These copy to and from each tensor's `m` and `v`. */
    const char *(*get_state)(void *self, const ah_tensor *tensors, size_t count, int64_t *t);
    const char *(*set_state)(void *self, const ah_tensor *tensors, size_t count, int64_t t);
    const char *(*save)(void *self, ah_bytes *checkpoint); /* with ah_append */
    const char *(*load)(void *self, const void *checkpoint, size_t size);

    /* Where the tensors live, if not in malloc's memory. The host must be able to read and write it. */
    void *(*allocate)(size_t size);
    void (*release)(void *memory);
} ah_harness;

/* A harness with no hooks yet. */
static inline ah_harness ah_init(const char *dtypes);
/* Answers requests until the input ends, and returns 0. Exits with status 2 on a malformed one. */
static inline int ah_serve(const ah_harness *harness);
static inline void ah_append(ah_bytes *bytes, const void *data, size_t size);

/* Where element `index` in row-major order is, in elements from `params` or `grads`. */
#ifdef __CUDACC__
__host__ __device__
#endif
static inline int64_t ah_offset(const ah_tensor *tensor, const int64_t *strides, size_t index) {
    int64_t offset = 0, rest = (int64_t)index;
    for (int axis = tensor->rank - 1; axis > 0; axis--) {
        offset += rest % tensor->shape[axis] * strides[axis];
        rest /= tensor->shape[axis];
    }
    return tensor->rank ? offset + rest * strides[0] : 0;
}

/* The rest is private. */

enum { AHP_GROUPS = 32, AHP_STATE = 64, AHP_CHECKPOINTS = 128 };
enum { AHP_GRADS, AHP_PARAMS, AHP_M, AHP_V, AHP_ROLES };
enum { AHP_SLOTS = 4, AHP_DTYPES = 4, AHP_ALIGNMENT = 64, AHP_GUARD = 256, AHP_GUARD_BYTE = 0x3c };
/* Far above what the suite sends, and low enough that no sum or product overflows. */
enum { AHP_MOST = 1 << 30, AHP_LONGEST_LINE = 1 << 20 };

typedef struct {
    char *data;
    size_t size;
} ahp_span;

typedef struct {
    ahp_span roles[AHP_ROLES];
} ahp_spans;

typedef struct {
    ah_tensor *tensors;
    ahp_spans *spans; /* of each tensor */
    void **blocks;    /* of each group */
    size_t count, groups;
    int64_t elements;
    ah_dtype dtypes[AHP_ROLES];
    void *self;
} ahp_slot;

typedef struct {
    const ah_harness *user;
    unsigned abilities, dtypes;
    int formats[AHP_ROLES]; /* -1 where the precision profile is silent */
    ahp_slot slots[AHP_SLOTS];
    ah_bytes line;
    const char *rest; /* of the line */
    void *views;      /* the two buffers of a strided step, kept because `allocate` may be slow */
    size_t views_room;
} ahp_server;

static inline void ahp_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("adam_harness: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

static inline void *ahp_resize(void *memory, size_t count, size_t each) {
    void *resized = count < SIZE_MAX / each ? realloc(memory, count * each + 1) : NULL;
    if (!resized) ahp_fail("out of memory");
    return resized;
}

static inline void ah_append(ah_bytes *bytes, const void *data, size_t size) {
    if (!size) return;
    if (size > AHP_MOST - bytes->size) ahp_fail("a checkpoint may have at most 1 GiB");
    if (bytes->size + size > bytes->room) {
        bytes->room = 2 * (bytes->size + size);
        bytes->data = (char *)ahp_resize(bytes->data, bytes->room, 1);
    }
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

static inline const char *ahp_dtype_name(int dtype) {
    static const char *const names[AHP_DTYPES] = {"float32", "float64", "bfloat16", "float16"};
    return names[dtype];
}

static inline size_t ahp_bytes_of(ah_dtype dtype, size_t count) {
    if (count > SIZE_MAX / 64) ahp_fail("out of memory");
    return count * (dtype == AH_FLOAT64 ? 8u : dtype == AH_FLOAT32 ? 4u : 2u);
}

/* Reading a request */

static inline int ahp_read_line(ahp_server *s) {
    s->line.size = 0;
    for (int c; (c = getchar()) != '\n';) {
        const char byte = (char)c;
        if (c == EOF && !s->line.size) return 0;
        if (c == EOF) ahp_fail("the input ends within a line");
        if (c < ' ' || c > '~') ahp_fail("a line holds the byte 0x%02x, which is not printable ASCII", c);
        if (s->line.size >= AHP_LONGEST_LINE) ahp_fail("a line is too long");
        ah_append(&s->line, &byte, 1);
    }
    ah_append(&s->line, "", 1);
    s->rest = s->line.data;
    return 1;
}

static inline void ahp_need(const ahp_server *s, int holds, const char *what) {
    if (!holds) ahp_fail("expected %s in the request `%.200s`", what, s->line.data);
}

/* Moves past `word` if it comes next, up to one of `ends` or the end. */
static inline int ahp_take(const char **text, const char *word, const char *ends) {
    const size_t length = strlen(word);
    if (strncmp(*text, word, length) || !strchr(ends, (*text)[length])) return 0;
    *text += length;
    return 1;
}

static inline int ahp_take_dtype(const char **text, const char *ends) {
    for (int dtype = 0; dtype < AHP_DTYPES; dtype++)
        if (ahp_take(text, ahp_dtype_name(dtype), ends)) return dtype;
    return -1;
}

static inline void ahp_separator(ahp_server *s, char separator, const char *what) {
    ahp_need(s, s->rest[0] == separator && s->rest[1] != ' ', what);
    s->rest++;
}

static inline int64_t ahp_integer(ahp_server *s, char separator, int64_t least, int64_t most, const char *what) {
    char *end;
    ahp_separator(s, separator, what);
    errno = 0;
    const long long value = strtoll(s->rest, &end, 10);
    ahp_need(s, end != s->rest && !errno && least <= value && value <= most, what);
    s->rest = end;
    return value;
}

static inline double ahp_real(ahp_server *s, char separator, const char *what) {
    char *end;
    ahp_separator(s, separator, what);
    const double value = strtod(s->rest, &end);
    ahp_need(s, end != s->rest, what);
    s->rest = end;
    return value;
}

static inline void ahp_end(const ahp_server *s) { ahp_need(s, !*s->rest, "nothing more"); }

static inline void ahp_receive(void *data, size_t size) {
    if (size && fread(data, 1, size, stdin) != size) ahp_fail("the input ends within a payload");
}

/* Replying */

static inline void ahp_send(const void *data, size_t size) {
    if (size && fwrite(data, 1, size, stdout) != size) ahp_fail("cannot write the reply");
}

/* Writes the reply's line, and tells whether its payload is due. */
static inline int ahp_reply(const char *refusal, size_t size) {
    if (!refusal) return printf("ok %zu\n", size), 1;
    fputs("error ", stdout);
    for (int i = 0; i < 1000 && refusal[i]; i++) putchar(refusal[i] < ' ' || refusal[i] > '~' ? ' ' : refusal[i]);
    putchar('\n');
    return 0;
}

/* Memory. Every buffer is aligned for vector loads, and followed by guard bytes. */

static inline size_t ahp_room(size_t size) { return (size / AHP_ALIGNMENT + 1) * AHP_ALIGNMENT + AHP_GUARD; }

static inline void *ahp_allocate(const ahp_server *s, size_t room) {
    void *block = s->user->allocate ? s->user->allocate(room + AHP_ALIGNMENT) : malloc(room + AHP_ALIGNMENT);
    if (!block) ahp_fail("cannot allocate %zu bytes", room + AHP_ALIGNMENT);
    return block;
}

static inline void ahp_release(const ahp_server *s, void *block) {
    if (block && s->user->release) s->user->release(block);
    else free(block);
}

/* The guards differ by role, or a copy from one buffer to another could overrun unseen. */
static inline void ahp_place(ahp_span *roles, int role, char **next) {
    ahp_span *span = &roles[role];
    span->data = *next + (AHP_ALIGNMENT - (uintptr_t)*next % AHP_ALIGNMENT) % AHP_ALIGNMENT;
    memset(span->data + span->size, AHP_GUARD_BYTE + role, AHP_GUARD);
    *next = span->data + ahp_room(span->size);
}

/* An exit, since the suite would excuse a refusal of some layouts. */
static inline void ahp_check_guard(ahp_span span, int role) {
    static const char *const names[AHP_ROLES] = {"grads", "params", "m", "v"};
    const char *guard = span.data + span.size;
    if (guard[0] != AHP_GUARD_BYTE + role || memcmp(guard, guard + 1, AHP_GUARD - 1))
        ahp_fail("your code wrote past the end of `%s`, which has %zu bytes", names[role], span.size);
}

/* A payload is one role of every tensor, and then the next role. */
static inline size_t ahp_pair_size(const ahp_spans *spans, size_t count, int first) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += spans[i].roles[first].size + spans[i].roles[first + 1].size;
    return size;
}

static inline void ahp_receive_pair(const ahp_spans *spans, size_t count, int first) {
    for (int role = first; role < first + 2; role++)
        for (size_t i = 0; i < count; i++) ahp_receive(spans[i].roles[role].data, spans[i].roles[role].size);
}

static inline void ahp_send_pair(const ahp_spans *spans, size_t count, int first) {
    for (int role = first; role < first + 2; role++)
        for (size_t i = 0; i < count; i++) ahp_send(spans[i].roles[role].data, spans[i].roles[role].size);
}

static inline void ahp_check_pair(const ahp_spans *spans, size_t count, int first) {
    for (int role = first; role < first + 2; role++)
        for (size_t i = 0; i < count; i++) ahp_check_guard(spans[i].roles[role], role);
}

/* The requests */

static inline void ahp_hello(ahp_server *s) {
    static const char *const names[] = {"shapes", "strides", "set_lr", "absent", "owns_params", "groups", "state",
                                        "checkpoints"};
    const char *separator = " abilities=";
    ahp_integer(s, ' ', 0, AHP_MOST, "a version");
    ahp_end(s);
    printf("adam 1 dtypes=%s", s->user->dtypes);
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++)
        if (s->abilities >> bit & 1) printf("%s%s", separator, names[bit]), separator = ",";
    if (s->user->precision && *s->user->precision) printf(" precision=%s", s->user->precision);
    putchar('\n');
}

static inline void ahp_clear(const ahp_server *s, ahp_slot *slot) {
    if (slot->groups && s->user->destroy) s->user->destroy(slot->self);
    for (size_t group = 0; group < slot->groups; group++) ahp_release(s, slot->blocks[group]);
    free(slot->tensors);
    free(slot->spans);
    free(slot->blocks);
    memset(slot, 0, sizeof *slot);
}

static inline void ahp_read_shape(ahp_server *s, ah_tensor *x) {
    const int shaped = s->abilities & AH_SHAPES;
    int64_t stride = 1;
    x->size = 1;
    if (shaped && ahp_take(&s->rest, " scalar", " ")) return;
    do {
        ahp_need(s, x->rank < AH_MAX_RANK, "at most 8 axes");
        x->shape[x->rank] = ahp_integer(s, x->rank ? 'x' : ' ', 0, AHP_MOST, "a SIZE for each tensor");
        x->rank++;
    } while (shaped && *s->rest == 'x');
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        x->param_strides[axis] = x->grad_strides[axis] = stride;
        stride *= x->shape[axis] ? x->shape[axis] : 1;
        ahp_need(s, stride <= AHP_MOST, "at most 2^30 elements");
        x->size *= (size_t)x->shape[axis];
    }
}

/* Gives the tensors from `first` on their buffers, all in one block. */
static inline void *ahp_lay_out(const ahp_server *s, ahp_slot *slot, size_t first, size_t end) {
    size_t room = 0;
    for (size_t i = first; i < end; i++)
        for (int role = 0; role < AHP_ROLES; role++) {
            const int used = role < AHP_M ? !(s->abilities & AH_STRIDES) : !!(s->abilities & AHP_STATE);
            slot->spans[i].roles[role].size = used ? ahp_bytes_of(slot->dtypes[role], slot->tensors[i].size) : 0;
            room += ahp_room(slot->spans[i].roles[role].size);
            if (room > SIZE_MAX / 2) ahp_fail("out of memory");
        }
    void *block = ahp_allocate(s, room);
    char *next = (char *)block;
    for (size_t i = first; i < end; i++) {
        ahp_span *roles = slot->spans[i].roles;
        for (int role = 0; role < AHP_ROLES; role++) ahp_place(roles, role, &next);
        if (!(s->abilities & AHP_STATE)) continue;
        slot->tensors[i].m = memset(roles[AHP_M].data, 0, roles[AHP_M].size);
        slot->tensors[i].v = memset(roles[AHP_V].data, 0, roles[AHP_V].size);
    }
    return block;
}

static inline void ahp_group(ahp_server *s, ahp_slot *slot) {
    const ah_harness *user = s->user;
    const char *refusal = NULL;
    int64_t elements = slot->elements;
    ah_tensor common;
    memset(&common, 0, sizeof common);
    common.lr = ahp_real(s, ' ', "LR");
    common.beta1 = ahp_real(s, ' ', "BETA1");
    common.beta2 = ahp_real(s, ' ', "BETA2");
    common.eps = ahp_real(s, ' ', "EPS");
    common.weight_decay = ahp_real(s, ' ', "DECAY");
    common.grad_dtype = slot->dtypes[AHP_GRADS];
    common.dtype = slot->dtypes[AHP_PARAMS];
    common.m_dtype = slot->dtypes[AHP_M];
    common.v_dtype = slot->dtypes[AHP_V];
    common.group = slot->groups;
    const size_t count = (size_t)ahp_integer(s, ' ', 1, (int64_t)s->line.size, "a COUNT of the sizes, from 1");
    const size_t first = slot->count, end = first + count;
    slot->tensors = (ah_tensor *)ahp_resize(slot->tensors, end, sizeof(ah_tensor));
    slot->spans = (ahp_spans *)ahp_resize(slot->spans, end, sizeof(ahp_spans));
    slot->blocks = (void **)ahp_resize(slot->blocks, slot->groups + 1, sizeof(void *));
    ah_tensor *added = slot->tensors + first;
    for (size_t i = 0; i < count; i++) {
        added[i] = common;
        ahp_read_shape(s, &added[i]);
        elements += (int64_t)added[i].size;
        ahp_need(s, elements <= AHP_MOST, "at most 2^30 elements");
    }
    ahp_end(s);
    void *block = ahp_lay_out(s, slot, first, end);
    if (user->create)
        refusal = first ? user->add_group(slot->self, added, count) : user->create(&slot->self, added, count);
    for (size_t i = 0; user->check && i < count && !refusal; i++) refusal = user->check(&added[i]);
    if (ahp_reply(refusal, 0)) {
        slot->blocks[slot->groups++] = block;
        slot->count = end;
        slot->elements = elements;
    } else {
        ahp_release(s, block);
    }
}

static inline void ahp_new(ahp_server *s, ahp_slot *slot) {
    ahp_separator(s, ' ', "a DTYPE");
    const int dtype = ahp_take_dtype(&s->rest, " ");
    ahp_need(s, dtype >= 0 && s->dtypes >> dtype & 1, "a declared DTYPE");
    ahp_clear(s, slot);
    for (int role = 0; role < AHP_ROLES; role++)
        slot->dtypes[role] = (ah_dtype)(s->formats[role] < 0 ? dtype : s->formats[role]);
    ahp_group(s, slot);
}

/* Returns the view's first element. */
static inline void *ahp_read_view(ahp_server *s, ah_tensor *x, int64_t *strides, ahp_span buffer, ah_dtype dtype) {
    const char *what = "two views for each tensor, with a stride for each axis";
    const int64_t length = (int64_t)(buffer.size / ahp_bytes_of(dtype, 1));
    const int64_t offset = ahp_integer(s, ' ', 0, AHP_MOST, what);
    int64_t lowest = offset, highest = offset;
    for (int axis = 0; axis < x->rank; axis++) {
        strides[axis] = ahp_integer(s, ',', -AHP_MOST, AHP_MOST, what);
        *(strides[axis] < 0 ? &lowest : &highest) += x->size ? strides[axis] * (x->shape[axis] - 1) : 0;
    }
    if (!x->size) return buffer.data;
    ahp_need(s, lowest >= 0 && highest < length, "views that stay inside their buffers");
    return buffer.data + ahp_bytes_of(dtype, (size_t)offset);
}

static inline void ahp_read_views(ahp_server *s, ahp_slot *slot, ahp_span *buffers) {
    size_t room = 0;
    for (int role = AHP_GRADS; role <= AHP_PARAMS; role++) {
        const int64_t length = ahp_integer(s, ' ', 0, AHP_MOST, "the lengths GRADS and PARAMS");
        buffers[role].size = ahp_bytes_of(slot->dtypes[role], (size_t)length);
        room += ahp_room(buffers[role].size);
    }
    if (room > s->views_room) {
        ahp_release(s, s->views);
        s->views = ahp_allocate(s, s->views_room = room);
    }
    char *next = (char *)s->views;
    for (int role = AHP_GRADS; role <= AHP_PARAMS; role++) ahp_place(buffers, role, &next);
    for (ah_tensor *x = slot->tensors; x < slot->tensors + slot->count; x++) {
        x->grads = ahp_read_view(s, x, x->grad_strides, buffers[AHP_GRADS], x->grad_dtype);
        x->params = ahp_read_view(s, x, x->param_strides, buffers[AHP_PARAMS], x->dtype);
    }
}

static inline const char *ahp_step_once(const ah_harness *user, ahp_slot *slot) {
    const char *refusal = NULL;
    if (user->create) return user->step_all(slot->self, slot->tensors, slot->count);
    for (ah_tensor *x = slot->tensors; x < slot->tensors + slot->count && !refusal; x++)
        if (x->grads) x->t++, refusal = user->step(x);
    return refusal;
}

static inline void ahp_step(ahp_server *s, ahp_slot *slot) {
    const char *refusal = NULL, *present = NULL;
    for (size_t group = 0, i = 0; group < slot->groups; group++) {
        const double lr = ahp_real(s, group ? ',' : ' ', "an LR for each group");
        for (; i < slot->count && slot->tensors[i].group == group; i++) slot->tensors[i].lr = lr;
    }
    int64_t repeat = ahp_integer(s, ' ', 1, AHP_MOST, "a REPEAT from 1");
    if (s->abilities & AH_ABSENT) {
        ahp_separator(s, ' ', "a 0 or 1 for each tensor");
        ahp_need(s, strspn(s->rest, "01") == slot->count, "a 0 or 1 for each tensor");
        present = s->rest;
        s->rest += slot->count;
    }
    ahp_spans views;
    const int strided = s->abilities & AH_STRIDES;
    const ahp_spans *spans = strided ? &views : slot->spans;
    const size_t count = strided ? 1 : slot->count;
    if (strided) ahp_read_views(s, slot, views.roles);
    ahp_end(s);
    for (size_t i = 0; i < slot->count; i++) {
        if (!strided) slot->tensors[i].grads = spans[i].roles[AHP_GRADS].data;
        if (!strided) slot->tensors[i].params = spans[i].roles[AHP_PARAMS].data;
        if (present && present[i] == '0') slot->tensors[i].grads = NULL;
    }
    ahp_receive_pair(spans, count, AHP_GRADS);
    while (repeat-- && !refusal) refusal = ahp_step_once(s->user, slot);
    ahp_check_pair(spans, count, AHP_GRADS);
    ahp_check_pair(slot->spans, slot->count, AHP_M);
    for (size_t i = 0; i < slot->count; i++) slot->tensors[i].grads = slot->tensors[i].params = NULL;
    if (ahp_reply(refusal, ahp_pair_size(spans, count, AHP_GRADS))) ahp_send_pair(spans, count, AHP_GRADS);
}

static inline void ahp_get(ahp_server *s, ahp_slot *slot) {
    int64_t t = slot->tensors[0].t;
    ahp_end(s);
    const char *refusal = s->user->create ? s->user->get_state(slot->self, slot->tensors, slot->count, &t) : NULL;
    ahp_check_pair(slot->spans, slot->count, AHP_M);
    if (!ahp_reply(refusal, sizeof t + ahp_pair_size(slot->spans, slot->count, AHP_M))) return;
    ahp_send(&t, sizeof t);
    ahp_send_pair(slot->spans, slot->count, AHP_M);
}

static inline void ahp_set(ahp_server *s, ahp_slot *slot) {
    const int64_t t = ahp_integer(s, ' ', 0, INT64_MAX / 2, "a T from 0");
    ahp_end(s);
    ahp_receive_pair(slot->spans, slot->count, AHP_M);
    for (size_t i = 0; s->user->step && i < slot->count; i++) slot->tensors[i].t = t;
    ahp_reply(s->user->create ? s->user->set_state(slot->self, slot->tensors, slot->count, t) : NULL, 0);
}

/* A kernel's checkpoint is every t, every m and every v. */
static inline size_t ahp_checkpoint_size(const ahp_slot *slot) {
    return slot->count * sizeof(int64_t) + ahp_pair_size(slot->spans, slot->count, AHP_M);
}

static inline void ahp_save(ahp_server *s, ahp_slot *slot) {
    ahp_end(s);
    if (s->user->create) {
        ah_bytes checkpoint = {NULL, 0, 0};
        const char *refusal = s->user->save(slot->self, &checkpoint);
        if (ahp_reply(refusal, checkpoint.size)) ahp_send(checkpoint.data, checkpoint.size);
        free(checkpoint.data);
        return;
    }
    ahp_reply(NULL, ahp_checkpoint_size(slot));
    for (size_t i = 0; i < slot->count; i++) ahp_send(&slot->tensors[i].t, sizeof(int64_t));
    ahp_send_pair(slot->spans, slot->count, AHP_M);
}

static inline void ahp_load(ahp_server *s, ahp_slot *slot) {
    const size_t size = (size_t)ahp_integer(s, ' ', 0, AHP_MOST, "BYTES, at most 1 GiB");
    ahp_end(s);
    if (s->user->create) {
        void *checkpoint = ahp_resize(NULL, size, 1);
        ahp_receive(checkpoint, size);
        ahp_reply(s->user->load(slot->self, checkpoint, size), 0);
        free(checkpoint);
        return;
    }
    ahp_need(s, size == ahp_checkpoint_size(slot), "a checkpoint of these tensors");
    for (ah_tensor *x = slot->tensors; x < slot->tensors + slot->count; x++) {
        ahp_receive(&x->t, sizeof x->t);
        ahp_need(s, 0 <= x->t && x->t <= INT64_MAX / 4 * 3, "a checkpoint of these tensors");
    }
    ahp_receive_pair(slot->spans, slot->count, AHP_M);
    ahp_reply(NULL, 0);
}

static inline void ahp_answer(ahp_server *s) {
    static const struct {
        const char *name;
        unsigned needs;
        void (*answer)(ahp_server *, ahp_slot *);
    } requests[] = {
        {"new", 0, ahp_new},         {"step", 0, ahp_step},       {"group", AHP_GROUPS, ahp_group},
        {"get", AHP_STATE, ahp_get}, {"set", AHP_STATE, ahp_set}, {"save", AHP_CHECKPOINTS, ahp_save},
        {"load", AHP_CHECKPOINTS, ahp_load},
    };
    if (ahp_take(&s->rest, "hello", " ")) {
        ahp_hello(s);
        return;
    }
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        if (requests[i].needs & ~s->abilities || !ahp_take(&s->rest, requests[i].name, " ")) continue;
        ahp_slot *slot = &s->slots[ahp_integer(s, ' ', 0, AHP_SLOTS - 1, "a SLOT from 0 to 3")];
        ahp_need(s, slot->count || requests[i].answer == ahp_new, "a SLOT that holds an optimizer");
        requests[i].answer(s, slot);
        return;
    }
    ahp_need(s, 0, "a first word that the declared abilities allow");
}

/* Starting */

static inline unsigned ahp_abilities(const ah_harness *h) {
    unsigned abilities = h->abilities & (AH_SHAPES | AH_STRIDES | AH_SET_LR | AH_ABSENT | AH_OWNS_PARAMS);
    if (!h->create != !h->step_all || !h->create == !h->step) ahp_fail("set either `step`, or `create` and `step_all`");
    if (!h->get_state != !h->set_state) ahp_fail("set both `get_state` and `set_state`, or neither");
    if (!h->save != !h->load) ahp_fail("set both `save` and `load`, or neither");
    if (!h->allocate != !h->release) ahp_fail("set both `allocate` and `release`, or neither");
    if (h->create && h->check) ahp_fail("`check` is for a kernel; a library refuses in `create`");
    if (h->step && (h->destroy || h->add_group || h->get_state || h->save || abilities & AH_OWNS_PARAMS))
        ahp_fail("a library's hooks and AH_OWNS_PARAMS need `create` and `step_all` in place of `step`");
    if (abilities & AH_STRIDES) abilities |= AH_SHAPES;
    if (h->step) return abilities | AH_SET_LR | AH_ABSENT | AHP_GROUPS | AHP_STATE | AHP_CHECKPOINTS;
    if (h->add_group) abilities |= AHP_GROUPS;
    if (h->get_state) abilities |= AHP_STATE;
    if (h->save) abilities |= AHP_CHECKPOINTS;
    return abilities;
}

static inline unsigned ahp_dtypes(const char *text) {
    unsigned dtypes = 0;
    do {
        const int dtype = text ? ahp_take_dtype(&text, ",") : -1;
        if (dtype < 0) ahp_fail("`dtypes` must be some of float32,float64,bfloat16,float16, with no spaces");
        dtypes |= 1u << dtype;
    } while (*text++);
    return dtypes;
}

/* Only the formats of payloads matter here. The suite judges the other words. */
static inline void ahp_read_precision(const char *text, int *formats) {
    static const struct {
        const char *key;
        int first, last;
    } keys[] = {{"grads", AHP_GRADS, AHP_GRADS}, {"m", AHP_M, AHP_M}, {"v", AHP_V, AHP_V}, {"state", AHP_M, AHP_V}};
    for (int role = 0; role < AHP_ROLES; role++) formats[role] = -1;
    if (text && strpbrk(text, " \n")) ahp_fail("`precision` must have no spaces");
    for (; text && *text; text += *text == ',') {
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
            if (!ahp_take(&text, keys[i].key, "=")) continue;
            text += *text == '=';
            const int dtype = ahp_take_dtype(&text, ",");
            if (dtype < 0) ahp_fail("`precision` gives %s an unknown dtype", keys[i].key);
            for (int role = keys[i].first; role <= keys[i].last; role++) formats[role] = dtype;
        }
        text += strcspn(text, ",");
    }
}

static inline ah_harness ah_init(const char *dtypes) {
    ah_harness harness;
    memset(&harness, 0, sizeof harness);
    harness.dtypes = dtypes;
    return harness;
}

static inline int ah_serve(const ah_harness *harness) {
    const uint16_t one = 1;
    ahp_server s;
    if (!*(const unsigned char *)&one) ahp_fail("payloads are little-endian, and this machine is not");
    memset(&s, 0, sizeof s);
    s.user = harness;
    s.abilities = ahp_abilities(harness);
    s.dtypes = ahp_dtypes(harness->dtypes);
    ahp_read_precision(harness->precision, s.formats);
    while (ahp_read_line(&s)) {
        ahp_answer(&s);
        if (fflush(stdout)) ahp_fail("cannot write the reply");
    }
    for (int slot = 0; slot < AHP_SLOTS; slot++) ahp_clear(&s, &s.slots[slot]);
    ahp_release(&s, s.views);
    free(s.line.data);
    return 0;
}

#endif
