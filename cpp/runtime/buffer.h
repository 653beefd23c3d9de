// Scratch memory that starts on a cache line.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>

namespace facesig {

constexpr size_t divide_up(size_t n, size_t step) { return (n + step - 1) / step; }
constexpr size_t round_up(size_t n, size_t step) { return divide_up(n, step) * step; }

template <class T>
class Buffer {
 public:
  Buffer() = default;
  // Leaves the memory as it finds it.
  explicit Buffer(size_t size) : memory_(size ? new std::byte[size * sizeof(T) + kLine] : nullptr) {
    void* start = memory_.get();
    size_t room = size * sizeof(T) + kLine;
    if (size) data_ = static_cast<T*>(std::align(kLine, size * sizeof(T), start, room));
  }
  Buffer(size_t size, T value) : Buffer(size) { std::fill_n(data_, size, value); }

  T* data() const { return data_; }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  static constexpr size_t kLine = 64;
  std::unique_ptr<std::byte[]> memory_;
  T* data_ = nullptr;
};

// A buffer that is allocated when it is first needed, and again only if more is.
template <class T>
class Scratch {
 public:
  // What it held may be lost.
  T* room(size_t size) {
    if (size > size_) buffer_ = Buffer<T>(size_ = std::max(size, 2 * size_));
    return buffer_.data();
  }
  T& operator[](size_t i) const { return buffer_[i]; }

 private:
  Buffer<T> buffer_;
  size_t size_ = 0;
};

}  // namespace facesig
