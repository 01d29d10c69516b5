// Every packed format. scripts/kernels/common/caches.lua lists their modules.
#pragma once
#include "packed_288.cuh"
#include "packed_528.cuh"
#include "packed_584.cuh"
#include "packed_656.cuh"
