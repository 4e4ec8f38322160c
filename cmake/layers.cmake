# A layer is a static library made from one folder. Its include path holds a link to that folder and
# nothing else, so a file can include only from the layers that its own layer links.
#
#   add_layer(NAME FOLDER [SOURCES file...] [PUBLIC library...] [PRIVATE library...])
#
# Without SOURCES it takes every .cc file at the top of the folder.
function(add_layer name folder)
  cmake_parse_arguments(layer "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(source_folder ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  if(layer_SOURCES)
    list(TRANSFORM layer_SOURCES PREPEND ${source_folder}/)
  else()
    file(GLOB layer_SOURCES CONFIGURE_DEPENDS ${source_folder}/*.cc)
  endif()

  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source_folder})
  string(MAKE_C_IDENTIFIER ${path} key)
  set(include_root ${PROJECT_BINARY_DIR}/layers/${key})
  cmake_path(GET path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${include_root}/${parent})
  file(CREATE_LINK ${source_folder} ${include_root}/${path} SYMBOLIC)

  add_library(${name} STATIC ${layer_SOURCES})
  target_include_directories(${name} PUBLIC ${include_root})
  target_link_libraries(${name} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})
endfunction()
