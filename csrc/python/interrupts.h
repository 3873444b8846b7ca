// Ctrl-C may land in any Python code, also in code whose failure does not matter to its caller.
#pragma once

#include "python/api.h"

// Whether an interrupt is set: an exception such as KeyboardInterrupt or SystemExit, or any that a
// signal's handler raised, such as an alarm's TimeoutError.
bool gnpy_is_interrupted(void);

// Clears the exception, if one is set. But an interrupt is only put off: it is raised again when
// signals are next heard.
void gnpy_ignore_failure(void);

// Hears signals, and raises what was put off.
bool gnpy_hear_signals(void);

// PyObject_HasAttr would lose a Ctrl-C that lands in a property.
bool gnpy_has_attribute(PyObject *object, PyObject *name);
bool gnpy_has_attribute_named(PyObject *object, const char *name);
