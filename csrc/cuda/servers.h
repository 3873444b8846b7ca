// Compile servers: processes that run NVRTC for this one. Within a process, about half of NVRTC's
// time is under a lock, and version 13.0 takes over Ctrl-C for a while.
#pragma once

#include "cuda/cache.h"

// Sends the texts to a server, which `command` starts if none is idle. False if it gave no image,
// for whatever reason. The caller frees result->data.
bool gn_ask_server(char *const *command, const char *const *texts, int count, gn_image *result);

// The server's side. It returns once `answer` has failed, or nothing has been asked for a while.
void gn_serve(bool (*answer)(const char *const *texts, int count, gn_image *result));
