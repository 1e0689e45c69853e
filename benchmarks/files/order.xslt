<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="/order">
    <invoice order="{@id}" units="{sum(line/quantity)}">
      <xsl:for-each select="line">
        <item sku="{sku}">
          <label><xsl:value-of select="normalize-space(name)"/></label>
          <amount><xsl:value-of select="format-number(quantity * price, '0.00')"/></amount>
        </item>
      </xsl:for-each>
    </invoice>
  </xsl:template>
</xsl:stylesheet>
