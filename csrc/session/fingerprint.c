#include "session/fingerprint.h"

#include "core/pool.h"
#include "python/errors.h"
#include "python/options.h"

enum {
    SAMPLES = 16,
    TASK_WORDS = 1 << 16
};

static const uint64_t golden = 0x9E3779B97F4A7C15;

// The samples run along the diagonal, from the first element to the last.
static int64_t fingerprint_of(PyArrayObject *array) {
    const int64_t count = gn_min(PyArray_SIZE(array), SAMPLES);
    const size_t size = (size_t)gn_min(PyArray_ITEMSIZE(array), sizeof(uint64_t));
    const double spacing = count > 1 ? 1 / (double)(count - 1) : 0;
    uint64_t hash = 0;
    for (int64_t sample = 0; sample < count; sample++) {
        const double along = (double)sample * spacing;
        const char *address = PyArray_BYTES(array);
        for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
            const int64_t last = PyArray_DIM(array, axis) - 1;
            address +=
                gn_min((int64_t)(along * (double)last + 0.5), last) * PyArray_STRIDE(array, axis);
        }
        uint64_t bits = 0;
        if (size == sizeof bits) { // which needs no call
            memcpy(&bits, address, sizeof bits);
        } else {
            memcpy(&bits, address, size);
        }
        hash = (hash ^ bits ^ hash >> 29) * golden;
    }
    return (int64_t)hash;
}

void gntr_watch(gntr_store *store) {
    PyObject *host = store->copy[GNTR_HOST];
    if (!store->is_watched && host && host == store->given && !store->is_pinned &&
        !store->awaited) {
        store->fingerprint = fingerprint_of((PyArrayObject *)host);
        store->is_watched = true;
    }
}

bool gntr_check_watched(PyObject *stores, PyObject *name) {
    for (Py_ssize_t i = 0; stores && i < PyList_GET_SIZE(stores); i++) {
        const gntr_store *store = (gntr_store *)PyList_GET_ITEM(stores, i);
        if (store->is_watched && !store->is_pinned &&
            fingerprint_of((PyArrayObject *)store->copy[GNTR_HOST]) != store->fingerprint) {
            PyErr_Format(PyExc_ValueError,
                         "%U used an array, which then changed under another name that gpunum "
                         "cannot see. Write to it through the function's argument.",
                         name);
            return false;
        }
    }
    return true;
}

static PyObject *fingerprint(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *array = NULL;
    return PyArg_ParseTuple(arguments, "O!", &PyArray_Type, &array)
               ? PyLong_FromLongLong(fingerprint_of(array))
               : NULL;
}

typedef struct {
    const char *bytes;
    int64_t words;
    _Atomic uint64_t total;
} checksum_job;

// Its place counts, so that a sum of these notices elements that have traded places.
static inline uint64_t mixed(uint64_t word, uint64_t place) {
    const uint64_t keyed = word ^ place;
    return (uint64_t)(uint32_t)keyed * (keyed >> 32) + (word << 32 | word >> 32);
}

static gn_status add_up(void *context, gn_tasks *tasks, int Py_UNUSED(seat)) {
    checksum_job *job = context;
    uint64_t total = 0;
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const int64_t end = gn_min((claim.task + 1) * TASK_WORDS, job->words);
        uint64_t place = (uint64_t)claim.task * TASK_WORDS * golden;
        for (int64_t i = claim.task * TASK_WORDS; i < end; i++) {
            uint64_t word = 0;
            memcpy(&word, job->bytes + i * sizeof word, sizeof word);
            place += golden;
            total += mixed(word, place);
        }
    }
    job->total += total;
    return NULL;
}

// Of all the bytes of a contiguous buffer.
static PyObject *checksum(PyObject *Py_UNUSED(module), PyObject *array) {
    gn_call call;
    Py_buffer buffer;
    if (!gnpy_call_begin(&call, NULL) ||
        PyObject_GetBuffer(array, &buffer, PyBUF_ANY_CONTIGUOUS) < 0) {
        return NULL;
    }
    checksum_job job = {buffer.buf, buffer.len / 8, 0};
    uint64_t tail = 0;
    memcpy(&tail, job.bytes + 8 * job.words, buffer.len % 8);
    PyThreadState *python = PyEval_SaveThread();
    gn_status status =
        gn_pool_run(call.options.cpu_threads, NULL, job.words / TASK_WORDS + 1, add_up, &job);
    PyEval_RestoreThread(python);
    PyBuffer_Release(&buffer);
    return gnpy_succeeded(status) ? PyLong_FromUnsignedLongLong(job.total + tail * golden) : NULL;
}

PyMethodDef gntr_fingerprint_methods[] = {{"fingerprint", fingerprint, METH_VARARGS, NULL},
                                          {"checksum", checksum, METH_O, NULL},
                                          {NULL, NULL, 0, NULL}};
