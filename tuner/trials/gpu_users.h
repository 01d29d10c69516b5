#ifndef KW_TUNER_TRIALS_GPU_USERS_H
#define KW_TUNER_TRIALS_GPU_USERS_H

/* How many processes have a compute context on this GPU, or 0 where the driver's management library cannot say. */
int kw_gpu_count_users(int ordinal);

#endif
