<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02">
  <BkToCstmrStmt>
    <GrpHdr>
      <MsgId>2027-0104</MsgId>
      <CreDtTm>2027-01-04T18:00:00Z</CreDtTm>
    </GrpHdr>
    <Stmt>
      <Id>0001</Id>
      <Ntry>
        <NtryRef>00017</NtryRef>
        <Amt Ccy="EUR">1250.00</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt>
      </Ntry>
      <Ntry>
        <NtryRef>00018</NtryRef>
        <Amt Ccy="EUR">19.90</Amt>
        <CdtDbtInd>DBIT</CdtDbtInd>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
