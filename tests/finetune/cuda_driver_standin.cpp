// A libcuda.so.1 that lists two GPUs but can run nothing, like a driver that is too old for PyTorch.
#include <cstddef>
#include <cstdio>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int cuInit(unsigned /*flags*/) {
    return 0;
}
int cuDeviceGetCount(int* count) {
    *count = 2;
    return 0;
}
int cuDeviceGet(int* device, int ordinal) {
    *device = ordinal;
    return 0;
}
int cuDeviceGetName(char* name, int size, int device) {
    std::snprintf(name, size, "Stand-in GPU %d", device);
    return 0;
}
int cuDeviceGetUuid(void* uuid, int device) {
    std::memset(uuid, device, 16);
    return 0;
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
    *bytes = 1U << 30;
    return 0;
}
int cuDeviceGetAttribute(int* value, int /*attribute*/, int /*device*/) {
    *value = 8;
    return 0;
}
}
// NOLINTEND(readability-identifier-naming)
