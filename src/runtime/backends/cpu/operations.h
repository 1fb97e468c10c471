// Runs operations on a thread pool. Products and attention have source files of their own.
#pragma once

#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

void run_operation(ThreadPool& pool, const Operation& operation);

void multiply(ThreadPool& pool, const Matmul& op);
void multiply(ThreadPool& pool, const GroupedMatmul& op);
void attend(ThreadPool& pool, const Attention& op);
void attend_backward(ThreadPool& pool, const AttentionBackward& op);

}  // namespace triax::runtime::cpu
