// The types of a compiled loop's values, and their way between objects and words. A type is a list
// of forms. Its words are the number of the form that holds, and then those of each form in turn.
#pragma once

#include "session/trace.h"

#include "host/loop.h"
#include "portable/batch.h"

typedef enum {
    GNLP_KEPT,    // anything, which the loop has neither read nor replaced
    GNLP_MISSING, // no object
    GNLP_EXACT,   // that object, or an equal string or int
    GNLP_SAME,    // the object of an earlier place
    GNLP_ODD,     // an ndarray that no array's form would take
    GNLP_OBJECT,  // any of that class. Its word is its address
    GNLP_CAPSULE, // of a bit generator. Its word is what it holds
    GNLP_NUMBER,  // of that class. It takes two words
    GNLP_ARRAY,   // its words are those below
    GNLP_TUPLE,   // of that class, with the words of its items. A list's form takes no object
} gnlp_form_kind;

enum {
    GNLP_DATA,
    GNLP_OWNER,
    GNLP_VIEW, // zero for the owner's whole array; each view of a batch has a number of its own
    GNLP_AXES, // the lengths, and then the strides
};

enum {
    GNLP_MOST_RANK = 8,
    GNLP_SMALL_BITS = 31, // hold every length, and the size of a small int
    GNLP_ANY = -1         // length or stride
};

typedef struct gnlp_type {
    int count;
    int words;
    struct gnlp_form *form;
} gnlp_type;

typedef struct gnlp_form {
    gnlp_form_kind kind;
    int words;
    PyObject *object;
    PyArray_Descr *dtype; // of an array or a NumPy scalar
    int number;           // the place; whether an int is small; or whether an array is written
    int count;            // of axes or items
    long order[GNLP_MOST_RANK];
    long axes[2 * GNLP_MOST_RANK];
    gnlp_type *item;
} gnlp_form;

// The record is as gpunum/_loops/variants.py makes it, and must outlive the type.
bool gnlp_read_type(PyObject *record, int places, gnlp_type *type);
void gnlp_free_type(gnlp_type *type);

typedef struct gnlp_owner {
    gn_owner memory;
    long bytes;      // of a block
    PyObject *array; // that has the memory, or a copy of the block; or NULL
    PyObject *whole; // or NULL
    struct gnlp_owner *next;
} gnlp_owner;

// What values cross with.
typedef struct gnlp_border {
    gntr_trace *trace;  // or NULL, while there can be no traced values
    PyObject **objects; // of the places
    gnlp_owner *owners;
    PyObject *views; // a dict of those that have been made, by their numbers; or NULL
    long copied;     // bytes, of the blocks that have become arrays
    bool lends;      // arrays are made for one call, which may only read them

    // For a GPU; or NULL.
    struct gnlp_residents *residents;
    int (*take_array)(struct gnlp_border *border, const gnlp_form *form, PyObject *given,
                      long *words);
    PyObject *(*make_array)(struct gnlp_border *border, const gnlp_form *form, const long *words);
} gnlp_border;

typedef struct {
    int type_number;
    int rank;
    const long *shape;
    const long *strides;
    bool is_writable;
} gnlp_layout;

bool gnlp_has_form(const gnlp_form *form, const gnlp_layout *array);
// The words for all of the owner's array.
void gnlp_put_array(const gnlp_owner *owner, int rank, const long *shape, const long *strides,
                    long *words);

// Whether the object, which may be NULL, has one of the forms. -1 after a failure.
int gnlp_take(gnlp_border *border, const gnlp_type *type, PyObject *object, long *words);
// The same for the two words of one form, and an object that is not traced.
bool gnlp_take_number(const gnlp_form *form, PyObject *number, long *words);
// NULL with no exception if it was kept.
PyObject *gnlp_make(gnlp_border *border, const gnlp_type *type, const long *words);
// Keeps the blocks of its arrays from being used again. Returns whether there are any arrays.
bool gnlp_retire(const gnlp_type *type, const long *words);
// The form that holds. It moves `words` on to that form's.
const gnlp_form *gnlp_holding(const gnlp_type *type, const long **words);

static inline void *gnlp_pointer_in(long word) {
    void *pointer = NULL;
    memcpy((void *)&pointer, &word, sizeof pointer);
    return pointer;
}
