# Sets the dependencies of each package from its staged files. CPack's own scan cannot leave out the
# PML, which only Open MPI loads and which must not make Open MPI a dependency, nor serve a cross-build.

function(depends_from_dpkg result)
    set(scratch ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
    file(WRITE ${scratch}/debian/control "")
    file(WRITE ${scratch}/debian/shlibs.local "libweir ${CPACK_WEIR_SOVERSION} weir\n")
    list(TRANSFORM ARGN REPLACE "(.*)/[^/]+$" "-l\\1" OUTPUT_VARIABLE folders)
    execute_process(COMMAND dpkg-shlibdeps -O -xweir --ignore-missing-info ${folders} ${ARGN}
        WORKING_DIRECTORY ${scratch} OUTPUT_VARIABLE report ERROR_VARIABLE errors)
    if(NOT report MATCHES "shlibs:Depends=([^\n]+)")
        message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, gave no dependencies\n${errors}")
    endif()
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

# A sysroot has no package database. Debian names the package of libname_part.so.N libname-partN.
function(depends_from_sonames result)
    execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
        ${CPACK_READELF_EXECUTABLE} --dynamic --version-info ${ARGN}
        OUTPUT_VARIABLE report COMMAND_ERROR_IS_FATAL ANY)

    string(REGEX MATCHALL "GLIBC_[0-9.]+" versions "${report}")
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
    list(JOIN packages ", " packages)
    set(${result} ${packages} PARENT_SCOPE)
endfunction()

foreach(component ${CPACK_COMPONENTS_ALL})
    file(GLOB_RECURSE files ${CPACK_TEMPORARY_DIRECTORY}/${component}/*)
    list(FILTER files INCLUDE REGEX "/bin/[^/]+$|\\.so$")
    list(FILTER files EXCLUDE REGEX "/openmpi/mca_[a-z]+_weir\\.so$")
    string(TOUPPER ${component} name)
    if(CPACK_WEIR_CROSS_BUILT)
        depends_from_sonames(CPACK_DEBIAN_${name}_PACKAGE_DEPENDS ${files})
    else()
        depends_from_dpkg(CPACK_DEBIAN_${name}_PACKAGE_DEPENDS ${files})
    endif()
endforeach()
