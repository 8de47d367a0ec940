/** @file
  An SMI handler that holds the processors in SMM for a requested time.

  Requests arrive in a mailbox (SmiDelay.h) that ring 0 can write, so each field
  is read once, capped, and used as a number only. The mailbox's address, the cap
  and the log's index stay in SMRAM.

  This is test firmware: whoever runs in ring 0 can stop the machine with it.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <PiSmm.h>

#include <Library/BaseLib.h>
#include <Library/BaseMemoryLib.h>
#include <Library/SmmServicesTableLib.h>
#include <Library/UefiBootServicesTableLib.h>
#include <Protocol/AcpiTable.h>
#include <Protocol/SmmEndOfDxe.h>
#include <Protocol/SmmSwDispatch2.h>

#include "SmiDelay.h"

#define CALIBRATION_SHORT_US  500
#define CALIBRATION_SPAN_MS   4
#define CALIBRATION_TRIES     8

STATIC_ASSERT (sizeof (SMI_DELAY_MAILBOX) <= EFI_PAGE_SIZE, "The mailbox must fit its page");

STATIC volatile SMI_DELAY_MAILBOX  *mMailbox;
STATIC UINT32                      mTscKhz;
STATIC BOOLEAN                     mHasDispatcher;
STATIC UINT32                      mHoldCount;
STATIC UINT64                      mLastEndTsc;

/**
  Spins for a time, or for SMI_DELAY_MAX_MS if that is shorter.

  @param[in] StartTsc  When the delay began.
  @param[in] Ticks     Its length in TSC ticks.
**/
STATIC
VOID
Spin (
  IN UINT64  StartTsc,
  IN UINT64  Ticks
  )
{
  UINT64  Elapsed;
  UINTN   Index;

  Ticks = MIN (Ticks, MultU64x32 (SMI_DELAY_MAX_MS, mTscKhz));
  while ((Elapsed = AsmReadTsc () - StartTsc) < Ticks) {
    //
    // RDTSC and PAUSE are slow to emulate, so idle without them until the last 20 us.
    //
    if (Ticks - Elapsed > mTscKhz / 50) {
      for (Index = 0; Index < 256; Index++) {
        MemoryFence ();
      }
    }
  }

  mLastEndTsc = StartTsc + Elapsed;
}

/**
  Consumes and serves the single request, if there is one.

  @retval TRUE   A request was served.
  @retval FALSE  There was none.
**/
STATIC
BOOLEAN
ServeRequest (
  VOID
  )
{
  UINT64  Ticks;

  Ticks = mMailbox->RequestTicks;
  if (Ticks == 0) {
    return FALSE;
  }

  mMailbox->RequestTicks = 0;
  Spin (AsmReadTsc (), Ticks);
  return TRUE;
}

/**
  Lengthens this SMI if a held request has credit left and has rested enough.
**/
STATIC
VOID
ServeHeldRequest (
  VOID
  )
{
  UINT32  Credits;
  UINT64  StartTsc;
  UINTN   Slot;

  Credits = mMailbox->HoldCredits;
  if (Credits == 0) {
    return;
  }

  StartTsc = AsmReadTsc ();
  if (StartTsc - mLastEndTsc < mMailbox->HoldRestTicks) {
    return;
  }

  mMailbox->HoldCredits = Credits - 1;
  Spin (StartTsc, mMailbox->HoldTicks);

  Slot                         = mHoldCount % SMI_DELAY_LOG_LENGTH;
  mMailbox->Log[Slot].StartTsc = StartTsc;
  mMailbox->Log[Slot].EndTsc   = mLastEndTsc;
  mMailbox->HoldCount          = ++mHoldCount;
}

/**
  Runs on every SMI. It reads no port and acknowledges no source.

  @param[in]     DispatchHandle  Unused.
  @param[in]     Context         Unused.
  @param[in,out] CommBuffer      Unused.
  @param[in,out] CommBufferSize  Unused.

  @retval EFI_WARN_INTERRUPT_SOURCE_PENDING  Always, so that other handlers run.
**/
STATIC
EFI_STATUS
EFIAPI
OnEverySmi (
  IN     EFI_HANDLE  DispatchHandle,
  IN     CONST VOID  *Context         OPTIONAL,
  IN OUT VOID        *CommBuffer      OPTIONAL,
  IN OUT UINTN       *CommBufferSize  OPTIONAL
  )
{
  if (mHasDispatcher || !ServeRequest ()) {
    ServeHeldRequest ();
  }

  return EFI_WARN_INTERRUPT_SOURCE_PENDING;
}

/**
  Runs when the board's dispatcher sees this driver's command byte.

  @param[in]     DispatchHandle  Unused.
  @param[in]     Context         Unused.
  @param[in,out] CommBuffer      Unused.
  @param[in,out] CommBufferSize  Unused.

  @retval EFI_SUCCESS  Always.
**/
STATIC
EFI_STATUS
EFIAPI
OnCommand (
  IN     EFI_HANDLE  DispatchHandle,
  IN     CONST VOID  *Context         OPTIONAL,
  IN OUT VOID        *CommBuffer      OPTIONAL,
  IN OUT UINTN       *CommBufferSize  OPTIONAL
  )
{
  ServeRequest ();
  return EFI_SUCCESS;
}

/**
  Takes a free command byte from the software SMI dispatcher. Unless that succeeds
  the root handler serves requests, and the command is the no-op 0x00.

  Any earlier, the byte could be one that a later driver asks for by its number.
  Any later, at ReadyToLock, dispatchers refuse.

  @param[in] Protocol   Unused.
  @param[in] Interface  Unused.
  @param[in] Handle     Unused.

  @retval EFI_SUCCESS  Always.
**/
STATIC
EFI_STATUS
EFIAPI
OnEndOfDxe (
  IN CONST EFI_GUID  *Protocol,
  IN VOID            *Interface,
  IN EFI_HANDLE      Handle
  )
{
  EFI_SMM_SW_DISPATCH2_PROTOCOL  *Dispatcher;
  EFI_SMM_SW_REGISTER_CONTEXT    Context;
  EFI_HANDLE                     DispatchHandle;

  if (mHasDispatcher || EFI_ERROR (gSmst->SmmLocateProtocol (&gEfiSmmSwDispatch2ProtocolGuid, NULL, (VOID **)&Dispatcher))) {
    return EFI_SUCCESS;
  }

  Context.SwSmiInputValue = MAX_UINTN;
  if (EFI_ERROR (Dispatcher->Register (Dispatcher, OnCommand, &Context, &DispatchHandle))) {
    return EFI_SUCCESS;
  }

  if (Context.SwSmiInputValue > MAX_UINT8) {
    Dispatcher->UnRegister (Dispatcher, DispatchHandle);
    return EFI_SUCCESS;
  }

  mHasDispatcher    = TRUE;
  mMailbox->Command = (UINT8)Context.SwSmiInputValue;
  mMailbox->Route   = SMI_DELAY_ROUTE_DISPATCHER;
  return EFI_SUCCESS;
}

/**
  Times a boot-services stall. A stall can only run long, so the shortest counts.

  @param[in] Microseconds  The stall.

  @return Its length in TSC ticks.
**/
STATIC
UINT64
TimeStall (
  IN UINTN  Microseconds
  )
{
  UINT64  Best;
  UINT64  Ticks;
  UINTN   Try;

  Best = MAX_UINT64;
  for (Try = 0; Try < CALIBRATION_TRIES; Try++) {
    Ticks = AsmReadTsc ();
    gBS->Stall (Microseconds);
    Ticks = AsmReadTsc () - Ticks;
    Best  = MIN (Best, Ticks);
  }

  return Best;
}

/**
  Measures the TSC's rate from two stalls, so that the cost of the call cancels.

  @return The rate in kHz, or 0 if the stalls make no sense.
**/
STATIC
UINT32
CalibrateTsc (
  VOID
  )
{
  UINT64  Short;
  UINT64  Long;

  Short = TimeStall (CALIBRATION_SHORT_US);
  Long  = TimeStall (CALIBRATION_SHORT_US + CALIBRATION_SPAN_MS * 1000);
  return Long > Short ? (UINT32)DivU64x32 (Long - Short, CALIBRATION_SPAN_MS) : 0;
}

/**
  Installs the ACPI table by which the operating system finds the handler.

  @return The status of EFI_ACPI_TABLE_PROTOCOL.
**/
STATIC
EFI_STATUS
InstallTable (
  VOID
  )
{
  STATIC CONST EFI_GUID    Identifier = SMI_DELAY_TABLE_GUID;
  EFI_ACPI_TABLE_PROTOCOL  *Acpi;
  SMI_DELAY_TABLE          Table;
  UINTN                    Key;
  EFI_STATUS               Status;

  Status = gBS->LocateProtocol (&gEfiAcpiTableProtocolGuid, NULL, (VOID **)&Acpi);
  if (EFI_ERROR (Status)) {
    return Status;
  }

  ZeroMem (&Table, sizeof (Table));
  Table.Header.Signature  = SIGNATURE_32 ('U', 'E', 'F', 'I');
  Table.Header.Length     = sizeof (Table);
  Table.Header.Revision   = 1;
  Table.Header.OemTableId = SIGNATURE_64 ('S', 'M', 'I', 'D', 'E', 'L', 'A', 'Y');
  CopyMem (Table.Header.OemId, "SMISCP", sizeof (Table.Header.OemId));
  CopyGuid (&Table.Identifier, &Identifier);
  Table.DataOffset     = OFFSET_OF (SMI_DELAY_TABLE, Version);
  Table.Version        = SMI_DELAY_VERSION;
  Table.MailboxAddress = (UINTN)mMailbox;
  Table.TscKhz         = mTscKhz;
  Table.MaxDelayMs     = SMI_DELAY_MAX_MS;
  return Acpi->InstallAcpiTable (Acpi, &Table, sizeof (Table), &Key);
}

/**
  Sets up the mailbox and the handlers, and announces them.

  @param[in] ImageHandle  Unused.
  @param[in] SystemTable  Unused.

  @retval EFI_SUCCESS  The handler is in place.
  @return              Why it is not. Nothing is left behind.
**/
EFI_STATUS
EFIAPI
SmiDelayEntryPoint (
  IN EFI_HANDLE        ImageHandle,
  IN EFI_SYSTEM_TABLE  *SystemTable
  )
{
  EFI_PHYSICAL_ADDRESS  Page;
  EFI_HANDLE            Root;
  VOID                  *Registration;
  EFI_STATUS            Status;

  mTscKhz = CalibrateTsc ();
  if (mTscKhz == 0) {
    return EFI_DEVICE_ERROR;
  }

  //
  // SMM may still reach ACPI NVS memory once the operating system runs.
  //
  Page   = BASE_4GB - 1;
  Status = gBS->AllocatePages (AllocateMaxAddress, EfiACPIMemoryNVS, 1, &Page);
  if (EFI_ERROR (Status)) {
    return Status;
  }

  mMailbox            = ZeroMem ((VOID *)(UINTN)Page, EFI_PAGE_SIZE);
  mMailbox->Signature = SMI_DELAY_SIGNATURE;

  Status = gSmst->SmiHandlerRegister (OnEverySmi, NULL, &Root);
  if (EFI_ERROR (Status)) {
    goto FreeMailbox;
  }

  Status = InstallTable ();
  if (EFI_ERROR (Status)) {
    goto UnregisterRoot;
  }

  //
  // If this fails or is never called, the root handler goes on serving.
  //
  gSmst->SmmRegisterProtocolNotify (&gEfiSmmEndOfDxeProtocolGuid, OnEndOfDxe, &Registration);
  return EFI_SUCCESS;

UnregisterRoot:
  gSmst->SmiHandlerUnRegister (Root);
FreeMailbox:
  gBS->FreePages (Page, 1);
  return Status;
}
