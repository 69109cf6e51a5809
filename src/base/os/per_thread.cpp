#include "base/os/per_thread.hpp"

#include <pthread.h>

#include <memory>

namespace fusile::os {
namespace {

struct Cleanup {
    void (*destroy)(void* object);
    void* object;
    std::unique_ptr<Cleanup> next;
};

void run_cleanups(void* first) {
    for (std::unique_ptr<Cleanup> each(static_cast<Cleanup*>(first)); each;
         each = std::move(each->next))
        each->destroy(each->object);
}

}  // namespace

void destroy_with_thread(void (*destroy)(void*), void* object) {
    static const pthread_key_t key = [] {
        pthread_key_t made{};
        pthread_key_create(&made, run_cleanups);
        return made;
    }();
    std::unique_ptr<Cleanup> earlier(static_cast<Cleanup*>(pthread_getspecific(key)));
    pthread_setspecific(key, new Cleanup{destroy, object, std::move(earlier)});
}

}  // namespace fusile::os
