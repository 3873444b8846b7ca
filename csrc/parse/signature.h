// Reads C++ parameter lists: those that users write, and those that mangled names spell.
#pragma once

#include "parse/span.h"

typedef enum {
    GN_TYPE_UNKNOWN, // the text was not understood
    GN_TYPE_VOID,
    GN_TYPE_NUMBER,
    GN_TYPE_STRUCT, // or any other name that is not known
} gn_type_kind;

// For a pointer, all from `kind` on describe what it points to.
typedef struct {
    gn_span text; // of the whole parameter
    gn_span name; // within it; empty if there is none
    bool pointer;
    bool constant;
    gn_type_kind kind;
    char code; // of its numbers, as in Python's struct module; 0 if that is not known
    int lanes; // how many of them there are
} gn_declaration;

// The caller frees the text. NULL if the name is not mangled, or cannot be read.
char *gn_demangle(const char *name);

// Splits "void f<int>(float*, int)" into "f<int>" and "float*, int". False if it is not a function.
bool gn_split_function(gn_span text, gn_span *name, gn_span *parameters);

// Reads the list's first parameter, and moves list->begin past it; to NULL after the last one.
gn_declaration gn_next_declaration(gn_span *list);
