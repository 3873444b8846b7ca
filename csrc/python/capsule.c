#include "python/capsule.h"

// A consumer that takes the tensor renames the capsule.
static void give_back(PyObject *capsule) {
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback); // a deleter may run Python
    if (PyCapsule_IsValid(capsule, gnpy_plain_name)) {
        dl_managed *managed = PyCapsule_GetPointer(capsule, gnpy_plain_name);
        managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, gnpy_versioned_name)) {
        dl_versioned *versioned = PyCapsule_GetPointer(capsule, gnpy_versioned_name);
        if (versioned->deleter) {
            versioned->deleter(versioned);
        }
    }
    PyErr_Restore(type, value, traceback);
}

PyObject *gnpy_plain_capsule(dl_managed *managed) {
    PyObject *capsule = PyCapsule_New(managed, gnpy_plain_name, give_back);
    if (!capsule) {
        managed->deleter(managed);
    }
    return capsule;
}

PyObject *gnpy_versioned_capsule(dl_versioned *versioned) {
    PyObject *capsule = PyCapsule_New(versioned, gnpy_versioned_name, give_back);
    if (!capsule && versioned->deleter) {
        versioned->deleter(versioned);
    }
    return capsule;
}
