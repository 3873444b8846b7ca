// What a user's kernel takes, and whether a NumPy dtype is that.
#pragma once

#include "python/api.h"

#include "parse/signature.h"

// gpunum/_module/parameters.py makes these. For a pointer, all from `kind` on describe its
// elements.
typedef struct {
    const char *label; // "scale: parameter 1 (float* x)", with which errors start
    int pointer;
    int constant;
    int kind;           // a gn_type_kind
    int bytes;          // 0 if they are not known
    int alignment;      // likewise
    const char *fields; // the code of each number in it, as in gn_declaration; or ""
} gnpy_parameter;

typedef struct {
    const char *name;
    const char *text;
    int count;
    gnpy_parameter parameter[];
} gnpy_signature;

// What a capsule from _core.make_signature holds.
const gnpy_signature *gnpy_signature_in(PyObject *capsule);

// Raises `type`, with the parameter's label before the message. Always false.
bool gnpy_refuse(const gnpy_parameter *parameter, PyObject *type, const char *format, ...);

// Raises TypeError unless `bytes` of this dtype are a whole number of the parameter's type.
bool gnpy_check_elements(const gnpy_parameter *parameter, PyArray_Descr *dtype, int64_t bytes);

int gnpy_code_bytes(char code);
// NumPy's name for the type with this code.
const char *gnpy_code_name(char code);
