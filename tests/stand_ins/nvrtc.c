// NVRTC, for gpunum's own kernels. Its "cubin" is a shared library that the host's compiler made.
//
// STAND_IN_COMPILER is a shell command that reads the source on its standard input, and writes the
// library to the path $1. $2 is not empty for a loop's kernel. It finds the headers on disk, so
// those that are passed here are not used.
#include "stand_in.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    COMPILATION_FAILED = 6,
};

typedef struct {
    int source; // files in memory
    int log;
    bool is_loop;
    char library[sizeof P_tmpdir "/gpunum-XXXXXX"];
} program;

static const int architectures[] = {50, 60, 70, 75, 80, 86, 89, 90, 100, 120};

// Like the real one, it then opens them by their bare name. No toolkit has that version.
static bool needs_builtins(void) {
    return setting("STAND_IN_BUILTINS", 0);
}

// NOLINTBEGIN(misc-use-internal-linkage): gpunum looks these up by name
int nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = needs_builtins() ? 99 : 0;
    return SUCCESS;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = sizeof architectures / sizeof *architectures;
    return SUCCESS;
}

int nvrtcGetSupportedArchs(int *list) {
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++) {
        list[i] = architectures[i];
    }
    return SUCCESS;
}

const char *nvrtcGetErrorString(void) {
    return "the host's compiler failed";
}

int nvrtcCreateProgram(program **made, const char *source) {
    *made = malloc(sizeof **made);
    **made = (program){memfd_create("source", MFD_CLOEXEC), memfd_create("log", MFD_CLOEXEC),
                       strstr(source, "loop/rounds.cuh") != NULL, P_tmpdir "/gpunum-XXXXXX"};
    close(mkstemp((*made)->library));
    dprintf((*made)->source, "%s\nGN_EMULATE(gpunum_kernel);\n", source);
    lseek((*made)->source, 0, SEEK_SET);
    return SUCCESS;
}

int nvrtcDestroyProgram(program **made) {
    close((*made)->source);
    close((*made)->log);
    unlink((*made)->library);
    free(*made);
    return SUCCESS;
}

int nvrtcCompileProgram(program *made) {
    if (needs_builtins() && !dlopen("libnvrtc-builtins.so.13.99", RTLD_NOW)) {
        return COMPILATION_FAILED;
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, made->source, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, made->log, STDERR_FILENO);
    char *arguments[] = {"sh", "-c",          getenv("STAND_IN_COMPILER"),
                         "sh", made->library, made->is_loop ? "loop" : "",
                         NULL};
    pid_t child = 0;
    int ending = -1;
    if (posix_spawnp(&child, "sh", &files, NULL, arguments, environ) == 0) {
        waitpid(child, &ending, 0);
    }
    posix_spawn_file_actions_destroy(&files);
    return ending == 0 ? SUCCESS : COMPILATION_FAILED;
}

static size_t size_of(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
}

static int read_whole(int file, char *data) {
    return pread(file, data, size_of(file), 0) < 0 ? COMPILATION_FAILED : SUCCESS;
}

int nvrtcGetProgramLogSize(const program *made, size_t *size) {
    *size = size_of(made->log) + 1;
    return SUCCESS;
}

int nvrtcGetProgramLog(const program *made, char *log) {
    log[size_of(made->log)] = '\0';
    return read_whole(made->log, log);
}

int nvrtcGetCUBINSize(const program *made, size_t *size) {
    struct stat status;
    *size = stat(made->library, &status) == 0 ? (size_t)status.st_size : 0;
    return SUCCESS;
}

int nvrtcGetCUBIN(const program *made, char *image) {
    const int file = open(made->library, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return COMPILATION_FAILED;
    }
    const int code = read_whole(file, image);
    close(file);
    return code;
}

// What only users' kernels, and GPUs that NVRTC does not know, would need.
static int unsupported(void) {
    return COMPILATION_FAILED;
}

int nvrtcAddNameExpression(void) __attribute__((alias("unsupported")));
int nvrtcGetLoweredName(void) __attribute__((alias("unsupported")));
int nvrtcGetPTXSize(void) __attribute__((alias("unsupported")));
int nvrtcGetPTX(void) __attribute__((alias("unsupported")));
// NOLINTEND(misc-use-internal-linkage)
