// The one use of PyUFuncObject's fields, which NumPy does not promise to keep.
#include "python/ufunc_loop.h"

#include "cpu/chain.h"
#include "cpu/sine.h"
#include "cpu/vector_math.h"
#include "python/dtype.h"

#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

static bool takes(const PyUFuncObject *ufunc, int loop, const gn_dtype *dtypes) {
    bool same = true;
    for (int i = 0; same && i < ufunc->nargs; i++) {
        PyArray_Descr *wanted = gnpy_descriptor(dtypes[i]);
        same = PyArray_EquivTypenums(ufunc->types[loop * ufunc->nargs + i], wanted->type_num);
        Py_DECREF(wanted);
    }
    return same;
}

bool gnpy_find_loop(PyObject *ufunc, gn_tape_entry *entry) {
    const gn_dtype *dtypes = entry->dtype;
    const PyUFuncObject *fields = (const PyUFuncObject *)ufunc;
    const bool is_ufunc = strcmp(Py_TYPE(ufunc)->tp_name, "numpy.ufunc") == 0;
    // The first match is the one that NumPy runs; later ones are scalar fallbacks.
    for (int i = 0; is_ufunc && fields->nargs == entry->arguments && i < fields->ntypes; i++) {
        if (takes(fields, i, dtypes) && fields->functions[i]) {
            entry->loop = fields->functions[i];
            entry->data = fields->data ? fields->data[i] : NULL;
            return true;
        }
    }
    PyErr_Format(PyExc_TypeError,
                 "%R has no loop for %s that gpunum can run; call it outside the fused function",
                 ufunc, gnpy_dtype_name(dtypes[0]));
    return false;
}

bool gnpy_borrow_loop(PyObject *ufunc, bool fastmath, gn_tape_entry *entry) {
    if (!gnpy_find_loop(ufunc, entry)) {
        return false;
    }
    const char *name = ((const PyUFuncObject *)ufunc)->name;
    entry->link_op = gn_link_op_named(name);
    if (entry->dtype[0] == GN_FLOAT64) {
        gn_quicken_sine(name, entry);
    }
    if (fastmath) {
        gn_use_vector_math(name, entry);
    }
    return true;
}
