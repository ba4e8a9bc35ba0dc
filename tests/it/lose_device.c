// A Vulkan loader that forwards to the real one, and reports the device lost from some wait on.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define DEVICE_LOST (-4)

typedef void *(*Lookup)(void *, const char *);
typedef int (*Wait)(void *, const void *, uint64_t);

static Lookup instance_lookup, device_lookup;
static Wait real_wait;
static int waits;

static int wait_semaphores(void *device, const void *info, uint64_t timeout) {
    int result = real_wait(device, info, timeout);
    return ++waits > atoi(getenv("GOOD_WAITS")) ? DEVICE_LOST : result;
}

static void *find_in_device(void *device, const char *name) {
    void *found = device_lookup(device, name);
    if (!found || strncmp(name, "vkWaitSemaphores", 16) != 0) return found;
    real_wait = (Wait)found;
    return (void *)wait_semaphores;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    if (!instance_lookup) instance_lookup = (Lookup)dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
    void *found = instance_lookup(instance, name);
    if (!found || strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
    device_lookup = (Lookup)found;
    return (void *)find_in_device;
}
