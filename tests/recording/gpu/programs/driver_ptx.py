import ctypes
import sys

PTX = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry store(.param .u64 place) {
  .reg .b64 %place;
  ld.param.u64 %place, [place];
  st.u32 [%place], VALUE;
  ret;
}
"""
driver = ctypes.CDLL("libcuda.so.1")
context, module = ctypes.c_void_p(), ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
source = PTX.replace("VALUE", sys.argv[1]).encode()
print("RESULT", driver.cuModuleLoadData(ctypes.byref(module), source), sep="\n")
