// Linked in place of libsodium's hash. With every digest zero, a mutated archive still passes its
// checks and reaches the code behind them.
#include <sodium.h>

#include <cstring>

int crypto_generichash(unsigned char* digest, size_t size, const unsigned char*, unsigned long long,
                       const unsigned char*, size_t) {
  std::memset(digest, 0, size);
  return 0;
}
