/* A stand-in for libnvidia-ml. Signatures follow nvml.h.
   The job steers it: the file that CARD_STATE names holds "STATUS PERCENT JOULES".
   Card N of tests/support/nvidia.py has a file of its own, whose name has N at its end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, GPU_IS_LOST = 15 };
static char whole, old, mig, numbered[] = "01234567";
static __thread int status, percent, joules;

static int refresh(char *device) {
  char path[4096];
  snprintf(path, sizeof path, "%s%.1s", getenv("CARD_STATE"), device);
  FILE *file = fopen(path, "r");
  status = percent = joules = 0;
  if (file && fscanf(file, "%d %d %d", &status, &percent, &joules) != 3) abort();
  if (file) fclose(file);
  return status;
}

int nvmlInit_v2(void) { return 0; }
const char *nvmlErrorString(int code) { return code == GPU_IS_LOST ? "GPU is lost" : "Unknown Error"; }
int nvmlDeviceGetHandleByUUID(const char *uuid, char **device) {
  if (strstr(uuid, "-aaaa-")) return *device = strchr(numbered, uuid[4]), 0;
  *device = !strcmp(uuid, "GPU-whole") ? &whole : !strcmp(uuid, "GPU-old") ? &old : &mig;
  return *device == &mig && strcmp(uuid, "MIG-part") ? NOT_FOUND : 0;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(char *device, char **parent) {
  if (device != &mig) return INVALID_ARGUMENT;
  *parent = &whole;
  return 0;
}
int nvmlDeviceGetUtilizationRates(char *device, struct { unsigned gpu, memory; } *rates) {
  if (device == &mig) return NOT_SUPPORTED;
  if (!refresh(device)) rates->gpu = percent, rates->memory = 1;
  return status;
}
int nvmlDeviceGetMemoryInfo(char *device, struct { unsigned long long total, free, used; } *memory) {
  if (!refresh(device)) memory->total = 16ULL << 30, memory->free = 1, memory->used = 100000000ULL * percent;
  return status;
}
int nvmlDeviceGetPowerUsage(char *device, unsigned *milliwatts) {
  if (device == &mig) return INVALID_ARGUMENT;
  *milliwatts = 70000;
  return refresh(device);
}
int nvmlDeviceGetTotalEnergyConsumption(char *device, unsigned long long *millijoules) {
  if (device == &old || device == &mig) return NOT_SUPPORTED;
  if (!refresh(device)) *millijoules = 9000000000ULL + 1000 * joules;
  return status;
}
