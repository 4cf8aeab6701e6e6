# Sets the dependencies of cross-built packages from their staged files. dpkg-shlibdeps cannot, as a
# sysroot has no package database. Debian names the package of libname_part.so.N libname-partN.

foreach(component ${CPACK_COMPONENTS_ALL})
    file(GLOB_RECURSE files ${CPACK_TEMPORARY_DIRECTORY}/${component}/*)
    # readelf fails on the files that are not programs, and still reports on the others.
    execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
        ${CPACK_READELF_EXECUTABLE} --dynamic --version-info ${files}
        OUTPUT_VARIABLE report ERROR_QUIET)

    string(REGEX MATCHALL "GLIBC_[0-9.]+" versions "${report}")
    if(NOT versions)
        message(FATAL_ERROR "readelf found no program in the component ${component}")
    endif()
    list(SORT versions COMPARE NATURAL)
    list(GET versions -1 newest)
    string(REPLACE GLIBC_ "" newest ${newest})

    string(REGEX REPLACE "[][]" "" report "${report}")
    string(REGEX MATCHALL "Shared library: lib[^\n]+" packages "${report}")
    list(FILTER packages EXCLUDE REGEX " lib(c|m|dl|rt|pthread|weir)\\.so")
    list(TRANSFORM packages REPLACE "Shared library: (.+)\\.so\\.(.+)" "\\1\\2")
    list(TRANSFORM packages REPLACE _ -)
    list(REMOVE_DUPLICATES packages)
    list(PREPEND packages "libc6 (>= ${newest})")

    string(TOUPPER ${component} name)
    list(JOIN packages ", " CPACK_DEBIAN_${name}_PACKAGE_DEPENDS)
endforeach()
