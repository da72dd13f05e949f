// A host may unload a plug-in that uses the library, whose own threads would then run code that is gone.
#include <dlfcn.h>

#include <cstdio>

int main() {
  void* const library = dlopen(LIBRARY_FILE, RTLD_NOW);
  if (library == nullptr || dlclose(library) != 0) {
    std::puts(dlerror());
    return 1;
  }
  if (dlopen(LIBRARY_FILE, RTLD_NOW | RTLD_NOLOAD) != nullptr) return 0;
  std::puts("dlclose() unmapped the library");
  return 1;
}
