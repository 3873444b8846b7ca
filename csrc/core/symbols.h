// For a library that is opened at run time.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *name;
    void *slot; // of a pointer to the function
} gn_symbol;

// False unless the library has them all. It is never closed.
static inline bool gn_load_symbols(const char *path, const gn_symbol *wanted, size_t count) {
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    bool ok = library != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        void *function = dlsym(library, wanted[i].name);
        memcpy(wanted[i].slot, (const void *)&function, sizeof function);
        ok = function != NULL;
    }
    return ok;
}
