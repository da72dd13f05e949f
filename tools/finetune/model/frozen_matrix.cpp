#include "model/frozen_matrix.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <system_error>

namespace finetune {
namespace {

using Source = FrozenMatrix::Source;

[[noreturn]] void fail_to_map(const std::filesystem::path& path) {
  if (errno == ENOMEM) throw std::bad_alloc();
  fail(ErrorCode::io, "cannot map {}: {}", path.string(), std::generic_category().message(errno));
}

// Only whole pages can be mapped. This is where in a page the matrix must start for those of `source` to fit.
Index phase_of(const Source& source) {
  const Index page = getpagesize();
  return ((source.offset_bytes - source.bytes.begin) % page + page) % page;
}

// The bytes of `source` that a matrix at that phase maps.
Stretch mapped_part(const Source& source, Index phase) {
  const Index page = getpagesize();
  const Stretch pages{xdna_gemm::round_up(phase + source.bytes.begin, page) - phase,
                      (phase + source.bytes.end) / page * page - phase};
  return phase_of(source) == phase && pages.size() > 0 ? pages : Stretch{source.bytes.end, source.bytes.end};
}

Index mapped_at(Index phase, std::span<const Source> sources) {
  Index bytes = 0;
  for (const Source& source : sources) bytes += mapped_part(source, phase).size();
  return bytes;
}

// Stacked tensors may disagree, if others lie between them in the file.
Index best_phase(std::span<const Source> sources) {
  Index best = 0;
  for (const Source& source : sources) {
    const Index phase = phase_of(source);
    if (phase % Index{sizeof(Bf16)} == 0 && mapped_at(phase, sources) > mapped_at(best, sources))
      best = phase;
  }
  return best;
}

}  // namespace

void FrozenMatrix::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

FrozenMatrix::FrozenMatrix(Index rows, Index cols, std::span<const Source> sources) {
  const Index phase = best_phase(sources);
  const std::size_t bytes = phase + rows * cols * sizeof(Bf16);
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  pages_ = {pages, Unmap{bytes}};
  madvise(pages, bytes, MADV_HUGEPAGE);
  std::byte* const start = static_cast<std::byte*>(pages) + phase;
  view_ = xdna_gemm::row_major(reinterpret_cast<Bf16*>(start), rows, cols);

  const auto offset_of = [](const Source& source, Index byte) {
    return source.offset_bytes + byte - source.bytes.begin;
  };
  // All of these first, or writing an edge would fill a huge page.
  for (const Source& source : sources) {
    const Stretch part = mapped_part(source, phase);
    if (part.size() > 0 && mmap(start + part.begin, part.size(), PROT_READ, MAP_PRIVATE | MAP_FIXED,
                                source.file->descriptor(), offset_of(source, part.begin)) == MAP_FAILED)
      fail_to_map(source.file->path());
  }
  for (const Source& source : sources) {
    const Stretch part = mapped_part(source, phase);
    for (const Stretch edge : {Stretch{source.bytes.begin, part.begin}, Stretch{part.end, source.bytes.end}})
      source.file->read(offset_of(source, edge.begin), {start + edge.begin, start + edge.end});
  }
}

Index FrozenMatrix::mapped_bytes(std::span<const Source> sources) {
  return mapped_at(best_phase(sources), sources);
}

WatchedFile::WatchedFile(const xdna_gemm::InputFile& file)
    : path_(file.path()), descriptor_(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0)) {
  if (descriptor_ < 0) fail_to_map(path_);
  fstat(descriptor_, &first_);
  first_.st_size = static_cast<off_t>(file.size_bytes());  // which its header was checked against
}

WatchedFile::~WatchedFile() { close(descriptor_); }

void WatchedFile::check_unchanged() const {
  struct stat now{};
  if (fstat(descriptor_, &now) == 0 && now.st_size == first_.st_size &&
      now.st_mtim.tv_sec == first_.st_mtim.tv_sec && now.st_mtim.tv_nsec == first_.st_mtim.tv_nsec)
    return;
  fail(ErrorCode::io,
       "{} was changed while its weights were in use: leave it alone until the command has ended, or replace "
       "it with mv",
       path_.string());
}

}  // namespace finetune
