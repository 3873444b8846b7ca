#include "python/account.h"

#include "python/devices.h"

#include <stdlib.h>

enum {
    MOST_ACCOUNTS = 4096
};

// The driver, NVRTC, a context and the pinned memory.
static const double gpu_start_seconds = 0.9;
static const double least_compile_seconds = 0.3;
// A function that is called again will probably be called several times more.
static const double repeat_weight = 4;
// Of the price. From there on, the GPU is started in the background.
static const double close_share = 0.3;

static PyObject *accounts; // a dict of seconds
static double saved_in_all;

// Private: tests and benchmarks of warm calls set this.
static bool is_prepaid(void) {
    static const char *text;
    text = text ? text : getenv("_GPUNUM_PREPAID");
    text = text ? text : "";
    return *text;
}

static double start_seconds(void) {
    return gnpy_has_resolved_device() ? 0 : gpu_start_seconds;
}

// Sets `*total` to what the owner then has. Returns whether it had an account; or -1.
static int enter(PyObject *owner, double gain, bool is_trial, double *total) {
    accounts = accounts ? accounts : PyDict_New();
    PyObject *before = accounts ? PyDict_GetItemWithError(accounts, owner) : NULL;
    *total = gain + (before ? PyFloat_AsDouble(before) : 0);
    if (!accounts || PyErr_Occurred() || is_trial) {
        return PyErr_Occurred() ? -1 : before != NULL;
    }
    if (PyDict_GET_SIZE(accounts) >= MOST_ACCOUNTS) {
        PyDict_Clear(accounts);
    }
    PyObject *after = PyFloat_FromDouble(*total);
    const bool ok = after && PyDict_SetItem(accounts, owner, after) == 0;
    Py_XDECREF(after);
    return ok ? before != NULL : -1;
}

static int enter_own(const gnpy_credit *credit, const char *name, double gain, double *total) {
    PyObject *owner = credit->owner ? Py_NewRef(credit->owner) : PyUnicode_FromString(name);
    const int existed = owner ? enter(owner, gain, credit->is_trial, total) : -1;
    Py_XDECREF(owner);
    return existed;
}

static bool open_credit(gnpy_credit *credit, const char *name) {
    const int existed =
        credit->is_open ? credit->is_repeat : enter_own(credit, name, 0, &(double){0});
    credit->is_open = true;
    credit->is_repeat = existed > 0;
    return existed >= 0;
}

static double weighted(const gnpy_credit *credit, double saving) {
    return fmax(saving, 0) * (credit->is_repeat ? repeat_weight : 1);
}

int gnpy_repays_gpu(gnpy_credit *credit, const char *name, double saving, double compile_seconds) {
    if (credit->is_repaid || is_prepaid()) {
        return true;
    }
    if (!open_credit(credit, name)) {
        return -1;
    }
    const double gain = weighted(credit, saving - credit->saving);
    double own = 0;
    if (enter_own(credit, name, gain, &own) < 0) {
        return -1;
    }
    const double compiling = fmax(compile_seconds, least_compile_seconds);
    const double price = start_seconds() + compiling;
    const bool is_repaid = own >= compiling && saved_in_all + gain >= price;
    if (credit->is_trial) {
        return is_repaid;
    }
    // This step does not count, since it may be the process's last.
    credit->is_close = !is_repaid && gain > 0 && saved_in_all >= close_share * price &&
                       own - gain >= close_share * compiling;
    credit->is_repaid = is_repaid;
    credit->saving = fmax(credit->saving, saving);
    saved_in_all += gain;
    return !credit->is_close || gnpy_start_gpu_early() ? is_repaid : -1;
}

int gnpy_repays_library(gnpy_credit *credit, const char *name, PyObject *library, double saving,
                        double seconds) {
    if (is_prepaid()) {
        return true;
    }
    double own = 0;
    const bool ok = open_credit(credit, name) &&
                    enter(library, weighted(credit, saving), credit->is_trial, &own) >= 0;
    return ok ? own >= seconds + start_seconds() : -1;
}

int gnpy_could_repay(gnpy_credit *credit, const char *name, double most, double compile_seconds) {
    if (credit->is_repaid || is_prepaid()) {
        return true;
    }
    if (!open_credit(credit, name)) {
        return -1;
    }
    return credit->is_repeat ||
           (most >= compile_seconds && saved_in_all + most >= start_seconds() + compile_seconds);
}

bool gnpy_will_come_again(const gnpy_credit *credit) {
    return credit->is_repeat || is_prepaid();
}
