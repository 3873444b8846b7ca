#include "cuda/servers.h"

#include "core/pool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_IDLE = 16,
    IDLE_MILLISECONDS = 3000, // each holds about 100 MB
    MOST_TEXTS = 1024,
};

// A server is known only by its socket.
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static int idle[MOST_IDLE];
static int idle_count;

static bool transfer(int channel, void *data, size_t size, bool sends) {
    for (char *at = data; size > 0;) {
        const ssize_t done =
            sends ? send(channel, at, size, MSG_NOSIGNAL) : recv(channel, at, size, 0);
        if (done == 0 || (done < 0 && errno != EINTR)) {
            return false;
        }
        at += done > 0 ? done : 0;
        size -= done > 0 ? (size_t)done : 0;
    }
    return true;
}

static bool send_message(int channel, gn_image message) {
    return transfer(channel, &message.size, sizeof message.size, true) &&
           transfer(channel, message.data, message.size, true);
}

static bool receive_message(int channel, gn_image *message) {
    gn_image found = {NULL, 0};
    if (transfer(channel, &found.size, sizeof found.size, false)) {
        found.data = calloc(1, found.size + 1);
    }
    if (!found.data || !transfer(channel, found.data, found.size, false)) {
        free(found.data);
        return false;
    }
    *message = found;
    return true;
}

// Libraries such as HDF5 leave their files open across exec, and a lock lasts while any copy does.
static bool close_inherited(posix_spawn_file_actions_t *files) {
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files) {
        return false;
    }
    bool ok = true;
    for (const struct dirent *each = readdir(open_files); ok && each; each = readdir(open_files)) {
        const int descriptor = (int)strtol(each->d_name, NULL, 10);
        ok = descriptor <= STDERR_FILENO ||
             posix_spawn_file_actions_addclose(files, descriptor) == 0;
    }
    closedir(open_files);
    return ok;
}

// A server is an orphan in the process group of the child that forked it. It comes back to us only
// if we are process 1 or a subreaper, and otherwise this returns at once.
static void *reap_group(void *group) {
    while (waitpid(-(pid_t)(intptr_t)group, NULL, 0) > 0 || errno == EINTR) {
    }
    return NULL;
}

// In a session of its own, so that the terminal's Ctrl-C passes it by. It keeps neither of our
// outputs, whose reader would wait for it.
static bool spawn(char *const *command, int channel) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    const bool started = close_inherited(&files) &&
                         posix_spawn(&child, *command, &files, &attributes, command, environ) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (started) {
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
        }
        gn_start_thread(reap_group, (void *)(intptr_t)child); // NOLINT(performance-no-int-to-ptr)
    }
    return started;
}

static int start_server(char *const *command) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return -1;
    }
    const bool started = spawn(command, ends[1]);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
    }
    return started ? ends[0] : -1;
}

static int take_idle(void) {
    pthread_mutex_lock(&idle_lock);
    const int server = idle_count > 0 ? idle[--idle_count] : -1;
    pthread_mutex_unlock(&idle_lock);
    return server;
}

// The server is then idle; or else dismissed, which closing its socket does.
static bool exchange(int server, gn_image request, gn_image *result) {
    const bool answered = send_message(server, request) && receive_message(server, result);
    pthread_mutex_lock(&idle_lock);
    if (answered && idle_count < MOST_IDLE) {
        idle[idle_count++] = server;
    } else {
        close(server);
    }
    pthread_mutex_unlock(&idle_lock);
    return answered;
}

static bool has_ended(int server) {
    return poll(&(struct pollfd){.fd = server, .events = POLLIN}, 1, 0) > 0;
}

bool gn_ask_server(char *const *command, const char *const *texts, int count, gn_image *result) {
    gn_image request = {NULL, 0};
    FILE *stream = count <= MOST_TEXTS ? open_memstream(&request.data, &request.size) : NULL;
    bool ok = stream != NULL;
    for (int i = 0; ok && i < count; i++) {
        ok = fwrite(texts[i], strlen(texts[i]) + 1, 1, stream) == 1;
    }
    if (stream && fclose(stream) == 0 && ok) {
        int server = take_idle();
        for (; server >= 0 && has_ended(server); server = take_idle()) {
            close(server);
        }
        server = server < 0 ? start_server(command) : server;
        ok = server >= 0 && exchange(server, request, result);
    } else {
        ok = false;
    }
    free(request.data);
    return ok;
}

void gn_serve(bool (*answer)(const char *const *texts, int count, gn_image *result)) {
    // The one that stays is no child of the program's, so a wait for all of those passes it by.
    bool ok = fork() == 0;
    struct pollfd asked = {.fd = STDIN_FILENO, .events = POLLIN};
    gn_image request;
    while (ok && poll(&asked, 1, IDLE_MILLISECONDS) > 0 && receive_message(asked.fd, &request)) {
        const char *texts[MOST_TEXTS];
        int count = 0;
        for (size_t at = 0; at < request.size && count < MOST_TEXTS;
             at += strlen(request.data + at) + 1) {
            texts[count++] = request.data + at;
        }
        gn_image image = {NULL, 0};
        ok = answer(texts, count, &image) && send_message(asked.fd, image);
        free(image.data);
        free(request.data);
    }
}
