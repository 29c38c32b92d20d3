// Every format of experts.
#pragma once

#include "fp8.cuh"
#include "int4.cuh"
#include "mxfp4.cuh"
#include "mxfp8.cuh"
#include "nvfp4.cuh"
#include "wide.cuh"
