/* Queues one GEMM from an archive of the operators. It is for the stand-in driver, which runs no
 * kernel, so the operands are only addresses. */
#include <cubinet_ops.h>
#include <stdio.h>

int main(int argc, const char** argv) {
  cubinet_options options = {.size = sizeof options, .paths = argv + 1, .path_count = argc - 1};
  cubinet_queue queue = {.size = sizeof queue};
  cubinet_gemm_args args = {.size = sizeof args, .m = 512, .n = 4096, .k = 1024};
  args.a = (void*)0x10000000;
  args.b = (void*)0x20000000;
  args.d = (void*)0x30000000;
  cubinet_ops* ops = NULL;
  cubinet_status status = cubinet_ops_open(&options, &ops);
  if (status == CUBINET_OK) status = cubinet_gemm(ops, &queue, &args);
  if (status != CUBINET_OK) fprintf(stderr, "%s\n", cubinet_last_error());
  cubinet_ops_close(ops);
  return (int)status;
}
