// What a compiled loop is given. csrc/loops/ includes this too. It includes nothing, since the C
// library's headers would take the compiler longer than most loops do.
#pragma once

enum {
    GN_SIZE_SHIFT = 56 // an address in the undo log has the element's size above it
};

// The memory of an array that was given, or a block for new ones.
typedef struct {
    char *data;
    long capacity; // or -1, if it must not be used again
} gn_owner;

#define gn_capacity(owner) (owner)->capacity
#define gn_data(batch, owner) (owner)->data

typedef struct {
    void (*run)(char **arguments, const long *count, const long *strides, void *data);
    void *data;
} gn_ufunc_loop;

// What a task adds to a total, or to an element that others add to as well, once it counts.
typedef struct {
    long target; // an address, with one of the kinds below above it
    union {
        double real;
        unsigned long whole;
    } addend;
} gn_addition;

enum {
    GN_ADD_DOUBLE,
    GN_ADD_FLOAT,
    GN_ADD_LONG,
    GN_ADD_INT
};

// Values cross as words, which csrc/loops/forms.h lays out. A function that returns zero or NULL
// asks for a refusal.
typedef struct gn_batch {
    long *top; // of the undo log
    long *end;
    long round; // the first; and afterwards the next, or the one that was refused
    long stop;  // the batch pauses before this round
    long views; // that have been numbered
    long burnt; // fuel
    gn_owner none;
    const gn_ufunc_loop *loops;

    int (*poll)(struct gn_batch *batch);
    int (*make_room)(struct gn_batch *batch, long words);
    // A length and a stride for each axis, the slowest first.
    int (*save)(struct gn_batch *batch, char *data, long size, int rank, const long *axes);
    void (*copy)(char *target, const char *packed, long size, int rank, const long *axes);
    gn_owner *(*grow)(struct gn_batch *batch, const gn_owner *old, long bytes);

    // In the order of portable/order.h. `b` may be NULL, and `size` is that of a float or a double.
    double (*dot)(long size, const char *a, long a_stride, const char *b, long b_stride, long count,
                  long inner);

    double (*variance)(long size, const char *a, long stride, long count, double ddof);

    long length_offset; // in a list or a tuple
    int (*get)(struct gn_batch *batch, void *list, long index, int type, long *words);
    // It appends if the index is -1.
    int (*put)(struct gn_batch *batch, void *list, long index, int type, const long *words);
    // The type is that of a tuple of the function, its arguments, and the names of the keywords.
    int (*call)(struct gn_batch *batch, int type, const long *words, int result_type, long *result);

    // Only a task has these, as csrc/loops/tasks.h describes.
    long *totals;      // the words that its additions go to
    long first_shared; // round
    gn_addition *addition;
    gn_addition *last_addition;
    int (*make_room_to_defer)(struct gn_batch *batch);
} gn_batch;

static inline int gn_defer(gn_batch *batch, void *address, long kind, gn_addition addition) {
    if (__builtin_expect(batch->addition == batch->last_addition, 0) &&
        !batch->make_room_to_defer(batch)) {
        return 0;
    }
    addition.target = (long)address | kind << GN_SIZE_SHIFT;
    *batch->addition++ = addition;
    return 1;
}

// Before an element is written.
static inline int gn_note(gn_batch *batch, char *address, long size) {
    if (__builtin_expect(batch->top >= batch->end, 0) && !batch->make_room(batch, 3)) {
        return 0;
    }
    long *top = batch->top;
    __builtin_memcpy(top, address, size);
    top += (size + 7) / 8;
    *top = (long)address | size << GN_SIZE_SHIFT;
    batch->top = top + 1;
    return 1;
}

// Stores the positions of the true elements, and one more at most. Returns their number.
__attribute__((noinline, unused)) static long gn_nonzero(long *positions, const char *mask,
                                                         long length) {
    long count = 0;
    for (long i = 0; i < length;) {
        const long end = length - i < 8 ? length : i + 8;
        unsigned long eight = 1;
        if (end - i == 8) {
            __builtin_memcpy(&eight, mask + i, 8);
        }
        if (eight == 0x0101010101010101) {
            for (int k = 0; k < 8; k++) {
                positions[count++] = i++;
            }
        }
        for (; eight && i < end; i++) {
            positions[count] = i;
            count += mask[i] != 0;
        }
        i = end;
    }
    return count;
}

// As numpy/random/bitgen.h has it.
typedef struct {
    void *state;
    unsigned long (*next_uint64)(void *state);
    unsigned (*next_uint32)(void *state);
    double (*next_double)(void *state);
} gn_bit_generator;
