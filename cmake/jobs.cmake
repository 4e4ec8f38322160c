# Holds Ninja to as many compilers as the cores and the memory allow, a container's limit included.

block()
  include(ProcessorCount)
  ProcessorCount(jobs)

  cmake_host_system_information(RESULT mebibytes QUERY AVAILABLE_PHYSICAL_MEMORY)
  foreach(file /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes)
    if(EXISTS ${file})
      file(STRINGS ${file} limit REGEX "^[0-9]+$")
      if(limit)
        math(EXPR limit "${limit} >> 20")
        if(limit LESS mebibytes)
          set(mebibytes ${limit})
        endif()
      endif()
    endif()
  endforeach()

  math(EXPR fitting "${mebibytes} / 2048")  # What a file that includes ATen can take.
  if(fitting LESS jobs)
    set(jobs ${fitting})
  endif()
  if(jobs LESS 1)
    set(jobs 1)
  endif()
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS compilers=${jobs})
endblock()
set(CMAKE_JOB_POOL_COMPILE compilers)
