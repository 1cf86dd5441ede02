<View>
  <Labels name="label" toName="text">
    <Label value="Person" background="#0072b2"/>
    <Label value="Organisation" background="#d55e00"/>
    <Label value="Place" background="#009e73"/>
  </Labels>
  <Text name="text" value="$text"/>
</View>