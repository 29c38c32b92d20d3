#include <flashinfer/norm.cuh>
