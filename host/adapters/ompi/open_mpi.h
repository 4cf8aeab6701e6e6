/* Open MPI's interface for components. Its configuration must come first. */
#ifndef WEIR_OMPI_OPEN_MPI_H
#define WEIR_OMPI_OPEN_MPI_H

#include <ompi_config.h>

#if OMPI_MAJOR_VERSION >= 5
#if !__has_include(MCA_threads_mutex_base_include_HEADER)
#undef MCA_threads_base_include_HEADER
#undef MCA_threads_mutex_base_include_HEADER
#define MCA_threads_base_include_HEADER "host/adapters/ompi/pthreads.h"
#define MCA_threads_mutex_base_include_HEADER "host/adapters/ompi/pthreads.h"
#endif
#endif

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/coll/base/coll_tags.h>
#include <ompi/mca/hook/hook.h>
#include <ompi/mca/osc/base/base.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/pml/base/pml_base_bsend.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/message/message.h>
#include <ompi/proc/proc.h>
#include <ompi/request/request.h>
#include <ompi/runtime/mpiruntime.h>
#include <ompi/runtime/params.h>
#include <ompi/win/win.h>
#include <opal/datatype/opal_convertor.h>
#include <opal/runtime/opal_progress.h>

#endif
