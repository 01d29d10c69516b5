#include "pick.cuh"
//% if s.bug == "syntax" and v.threads == 128 then
this is not CUDA;
//% end
