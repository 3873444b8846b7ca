// _core.Store: where a traced array's numbers are between segments. They may be on the host, on a
// GPU or on both, and the caller's own array may be behind.
#pragma once

#include "record/table.h"

#include "core/call.h"
#include "core/layout.h"

typedef enum {
    GNTR_HOST,
    GNTR_GPU
} gntr_side;

typedef struct {
    PyObject_HEAD
    PyObject *copy[2]; // on each side, an array that is up to date; or NULL
    PyObject *home;    // the caller's array, which must hold the numbers in the end; or NULL
    PyObject *given;   // the same as the caller knows it, which may be a DeviceArray on the CPU
    // If the host's copy cannot be its home, an ndarray over it, which all that is lent refers to.
    PyObject *window;
    PyObject *weak_references;

    int64_t segment; // in which it is the trace's array with the number `source`
    int source;
    int awaited;     // segments that write it and have been put off
    int64_t version; // counts the times that the host may have written it
    // The views that are written and that its home may lack: their rank, offset, shape and strides.
    // With none, all of it goes back.
    gntr_table written;
    int64_t written_bytes;
    // What its home held before a write by a mask or by indices, if others may be writing the rest;
    // None if they cannot be; or NULL. Only the elements that differ from it go back.
    PyObject *before;

    bool is_read;     // by that segment
    bool is_fixed;    // its home is read-only memory, such as a file that was mapped for reading
    bool is_written;  // or may have been
    bool is_pinned;   // it overlaps another, so every write goes straight to its home
    bool is_exposed;  // its address has been given away
    bool is_borrowed; // its array must be copied before a write
    bool is_symbolic; // with retrace=False, it depends on the arguments
    bool has_crossed; // a GPU would have it by now
    bool has_gaps;    // in `layout`, so it is packed when it is first written
    bool is_repacked;

    gn_view layout; // that its values' strides refer to, if it has gaps
    gn_view frame;  // of its copies; neither has an address
} gntr_store;

extern PyTypeObject gntr_store_type;

gntr_store *gntr_store_new(void);
// Of an ndarray or a DeviceArray.
gntr_store *gntr_store_of(PyObject *array, bool is_callers);

// Whether code other than ours may be holding its window.
static inline bool gntr_is_lent(const gntr_store *store) {
    return store->window && (store->is_exposed || Py_REFCNT(store->window) > 1);
}

static inline bool gntr_has_host_home(const gntr_store *store) {
    return store->home && PyArray_Check(store->home);
}

static inline bool gntr_is_home_current(const gntr_store *store) {
    return store->home == store->copy[GNTR_HOST] || store->home == store->copy[GNTR_GPU];
}

bool gntr_is_packed(const gn_view *view);
// Whether nothing can change the ndarray's memory.
bool gntr_is_fixed(PyObject *array);
// Makes its copy on that side its home, which other code may then hold; and takes that back.
void gntr_store_give(gntr_store *store, gntr_side side);
void gntr_store_keep(gntr_store *store);

// Turns the view into what it is in the store's copies, and returns its offset there.
int64_t gntr_in_frame(const gntr_store *store, int64_t offset, gn_view *view);
// A view, given in its values' terms, of one of a store's copies.
PyObject *gntr_view_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable);

// Makes `array` its only copy.
void gntr_store_hold(gntr_store *store, gntr_side side, PyObject *array);
// Borrowed: the copy on that device's side, which is made if there is none.
PyObject *gntr_store_fetch(gntr_store *store, int device);
// Whether the host's copy can go to a GPU as it lies.
bool gntr_store_can_upload(const gntr_store *store);
// Before that side's copy is written.
bool gntr_store_own(gntr_store *store, gntr_side side);
// After that side's copy was half-written. False if no other holds the numbers.
bool gntr_store_drop(gntr_store *store, gntr_side side);

// Whether it has a copy on that side, which no other code can change.
bool gntr_store_is_private(const gntr_store *store, gntr_side side);
// The side with such a copy if there is one, and else the side with any.
gntr_side gntr_store_safest_side(const gntr_store *store);
// A store with the same numbers for good. Both may share an array that neither then writes.
gntr_store *gntr_store_twin(gntr_store *store);

// For a store with a home. A view of NULL is all of it.
// Sets `before`, and takes a copy to work on. Its home must be current.
bool gntr_store_isolate(gntr_store *store);
bool gntr_store_note_write(gntr_store *store, int64_t offset, const gn_view *view);
bool gntr_store_is_partly_written(const gntr_store *store);
// Brings its home up to date.
bool gntr_store_write_back(gntr_store *store);
// Borrowed.
PyObject *gntr_store_window(gntr_store *store);

// That stores hold on GPUs, apart from their homes.
extern int64_t gntr_gpu_bytes;
