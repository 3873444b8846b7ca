// Tells cheaply whether an array has changed.
#include "python/errors.h"
#include "python/options.h"

#include "core/pool.h"

enum {
    TASK_WORDS = 1 << 16
};

static const uint64_t golden = 0x9E3779B97F4A7C15;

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

PyMethodDef gnpy_checksum_methods[] = {{"checksum", checksum, METH_O, NULL}, {NULL, NULL, 0, NULL}};
