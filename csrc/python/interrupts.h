// Ctrl-C may land in any Python code, also in code whose failure does not matter to its caller.
#pragma once

#include "python/api.h"

// Clears the exception, if one is set. But one such as KeyboardInterrupt or SystemExit is only put
// off: it is raised again when signals are next heard.
void gnpy_ignore_failure(void);

// Hears signals, and raises what was put off.
bool gnpy_hear_signals(void);

// PyObject_HasAttr would lose a Ctrl-C that lands in a property.
bool gnpy_has_attribute(PyObject *object, PyObject *name);
bool gnpy_has_attribute_named(PyObject *object, const char *name);
