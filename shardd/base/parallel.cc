#include "shardd/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace shardd {

void ForEachInParallel(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  {
    std::vector<std::jthread> workers(std::min(count, threads));
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        try {
          for (size_t index = next++; index < count && !failed; index = next++) work(index);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      });
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shardd
