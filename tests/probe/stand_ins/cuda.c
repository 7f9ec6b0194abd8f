/* A stand-in for libcuda with three cards: a T4, an A100, and a MIG instance.
   Signatures follow cuda.h. CUDA_VISIBLE_DEVICES may hold one digit.
   If it lists UUIDs of tests/support/nvidia.py instead, there is a T4 for each of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *names[] = {"Tesla T4", "NVIDIA A100", "NVIDIA A100 MIG 1g.5gb"};
static int count = -1, first = 0, active[8];
static char listed[512];
enum { UUID_AND_COMMA = 41 };

#define NEEDS(device)        \
  if (count < 0) return 3;   \
  if (device < 0 || device >= count) return 101;

int cuInit(unsigned flags) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && !*visible) return 100;
  count = 3;
  if (visible && strlen(visible) == 1) count = 1, first = atoi(visible);
  if (visible && !strncmp(visible, "GPU-", 4)) count = (strlen(strcpy(listed, visible)) + 1) / UUID_AND_COMMA;
  return 0;
}
int cuDeviceGetCount(int *n) { NEEDS(0) *n = count; return 0; }
int cuDeviceGet(int *device, int ordinal) { NEEDS(ordinal) *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int device) {
  NEEDS(device)
  snprintf(name, length, "%s", names[*listed ? 0 : first + device]);
  return 0;
}
int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
  NEEDS(device)
  for (int i = 0; i < 16; i++) uuid[i] = 16 * (first + device) + i;
  const char *text = listed + UUID_AND_COMMA * device + 4;
  for (int i = 0; *listed && i < 16; i++, text += 2) sscanf(text += *text == '-', "%2hhx", uuid + i);
  return 0;
}
int cuDeviceGetUuid(unsigned char *uuid, int device) {
  if (*listed) return cuDeviceGetUuid_v2(uuid, device);
  NEEDS(device)
  for (int i = 0; i < 16; i++) uuid[i] = 16 * (first + device > 0) + i;
  return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  NEEDS(device)
  *value = !*listed && first + device ? 8 : 7;
  return attribute != 75;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { NEEDS(device) active[device] = 1; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
  NEEDS(device)
  *flags = 0, *is_active = active[device];
  return 0;
}
